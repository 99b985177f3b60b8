#pragma once

#include "core/isa.h"
#include "core/operator.h"

namespace edge3d {

// output = max(input x weights + bias, floor)
struct DenseProblem {
  static constexpr int kPanel = 16;  // Output channels that are adjacent in the weights.

  int64_t groups;  // Each has weights of its own.
  int64_t rows;    // In each group.
  int channels, out_channels;
  float floor;
  const float* input;    // [groups, rows, channels]
  const float* weights;  // [groups, panels, channels, kPanel]
  const float* bias;     // [panels, kPanel]
  float* output;         // [groups, rows, out_channels]
};

template <Isa>
void dense_cpu(const DenseProblem& problem, const Threads& threads);

}  // namespace edge3d
