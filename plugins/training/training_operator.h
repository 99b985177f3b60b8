// Kernels that speed up training on a CPU. They are in a library of their own, with only the C API:
// no graph can hold one, and a GPU trains on torch's own.
#pragma once

#include "core/cpu_operator.h"

namespace edge3d {

// Channel counts come in multiples of this, so that these kernels handle only whole vectors.
constexpr int kChannelStep = 32;

enum class Activation { kRelu, kSign };

// The items of a batch that one task takes. Each task sums its own share of the weights' gradient,
// so the result does not depend on which thread ran when.
struct Share {
  Share(int64_t part, int parts, int batch)
      : begin(int(part * batch / parts)), end(int((part + 1) * batch / parts)) {}

  int begin, end;
};

class TrainingOperator : public CpuOperator {
 protected:
  static int channel_count(int count) {
    require(count % kChannelStep == 0, "channels must come in multiples of ", kChannelStep);
    return count;
  }

  static int parts_in(const Attributes& attributes) { return attributes.integer("parts", 1, 4096); }

  static Activation activation_in(const Attributes& attributes) {
    return attributes.integer("binary", 0, 1) ? Activation::kSign : Activation::kRelu;
  }
};

}  // namespace edge3d
