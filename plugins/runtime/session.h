#pragma once

#include <memory>
#include <span>

#include "runtime/elements.h"
#include "runtime/plan.h"

namespace edge3d {

// A plan, loaded by its back end.
class Session {
 public:
  virtual ~Session() = default;

  // Fills each output's shape and values. Both lists are in the plan's order, and the inputs have
  // been checked against it. Any number of threads may call it.
  virtual void run(std::span<const NamedTensor> inputs, std::vector<Output>& outputs) = 0;

 protected:
  // Sizes `output` for its shape and type, and gives where its values go.
  static std::span<std::byte> room_in(Output& output) {
    const size_t count = element_count(output.shape), bytes = count * kind_of(output.type).bytes;
    const bool is_float = output.type == ElementType::kFloat32;
    const bool is_integer = output.type == ElementType::kInt64;
    output.floats.resize(is_float ? count : 0);
    output.integers.resize(is_integer ? count : 0);
    output.bytes.resize(is_float || is_integer ? 0 : bytes);
    return {static_cast<std::byte*>(const_cast<void*>(output.data())), bytes};
  }
};

// The plan must outlive the session.
std::unique_ptr<Session> open_native(const Plan& plan, int threads);
std::unique_ptr<Session> open_onnxruntime(const Plan& plan, int threads, bool on_cuda);
// This exists only if CUDA and TensorRT's headers were found when the library was compiled.
std::unique_ptr<Session> open_tensorrt(const Plan& plan);

// All that libedge3d calls in libedge3d_gpu. The caller owns the session.
extern "C" __attribute__((visibility("default"))) Session* edge3d_open_on_gpu(const Plan& plan,
                                                                              int threads);

}  // namespace edge3d
