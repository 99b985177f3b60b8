#pragma once

#include <array>

#include "edge3d/engine.h"
#include "runtime/plan.h"

namespace edge3d {

// A plan of one float input of rank three, loaded by its back end.
class Session {
 public:
  using Shape = std::array<int64_t, 3>;

  virtual ~Session() = default;

  // Fills each output's shape and values. Any number of threads may call it.
  virtual void run(const float* input, const Shape& shape, std::vector<Output>& outputs) = 0;

 protected:
  // Sizes `output` for its shape, and gives where its values go and their size in bytes.
  static std::pair<void*, size_t> room_in(Output& output, const Port& port) {
    size_t count = 1;
    for (const int64_t size : output.shape) count *= size;
    const bool is_float = port.dtype == "float32";
    output.floats.resize(is_float ? count : 0);
    output.integers.resize(is_float ? 0 : count);
    if (is_float) return {output.floats.data(), count * sizeof(float)};
    return {output.integers.data(), count * sizeof(int64_t)};
  }
};

// Each exists only if its SDK was found when the library was compiled. The plan must outlive it.
std::unique_ptr<Session> open_onnxruntime(const Plan& plan, int threads);
std::unique_ptr<Session> open_tensorrt(const Plan& plan);

}  // namespace edge3d
