#include "ops/interpolate/interpolate.h"

namespace edge3d {
namespace {

class Interpolate : public Operator {
 public:
  explicit Interpolate(const Attributes&) {
    inputs_ = {cloud_input("features", kAny),
               {"indices", DType::kInt64, {kAny, kAny, 3}},
               {"distances", DType::kFloat, {kAny, kAny, 3}}};
    outputs_ = {{DType::kFloat, {Extent::of(0, 0), Extent::of(1, 1), Extent::of(0, 2)}}};
  }

 private:
  void check(Tensors inputs) const override {
    require_same_size(inputs, 0, {0, 1, 2}, "batch size");
    require_same_size(inputs, 1, {1, 2}, "number of queries");
  }

  void run_cpu(Tensors inputs, Tensors outputs, const Threads& threads) const override {
    with_active_isa([&](auto isa) { interpolate_cpu<isa>(problem(inputs, outputs), threads); });
  }

  void run_cuda(Tensors inputs, Tensors outputs, const CudaLaunch& launch) const override {
    if constexpr (kWithCuda) interpolate_cuda(problem(inputs, outputs), launch);
  }

  static InterpolateProblem problem(Tensors inputs, Tensors outputs) {
    return {.batch = int(inputs[0].shape[0]),
            .count = int(inputs[0].shape[1]),
            .query_count = int(inputs[1].shape[1]),
            .channels = int(inputs[0].shape[2]),
            .features = inputs[0].as<float>(),
            .indices = inputs[1].as<int64_t>(),
            .distances = inputs[2].as<float>(),
            .output = outputs[0].as<float>()};
  }
};

const Registration<Interpolate> kInterpolate("Interpolate", {});

}  // namespace
}  // namespace edge3d
