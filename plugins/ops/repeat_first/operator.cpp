#include "ops/repeat_first/repeat_first.h"

namespace edge3d {
namespace {

class RepeatFirst : public Operator {
 public:
  explicit RepeatFirst(const Attributes&) {
    inputs_ = {{"indices", DType::kInt64, {kAny, kAny}}, cloud_input("sampled")};
    outputs_ = {{DType::kInt64, {Extent::of(0, 0), Extent::of(0, 1)}}};
  }

 private:
  void check(Tensors inputs) const override {
    require_same_size(inputs, 0, {0, 1}, "batch size");
    require_same_size(inputs, 1, {0, 1}, "number of samples");
  }

  void run_cpu(Tensors inputs, Tensors outputs, const Threads& threads) const override {
    with_active_isa([&](auto isa) { repeat_first_cpu<isa>(problem(inputs, outputs), threads); });
  }

  void run_cuda(Tensors inputs, Tensors outputs, const CudaLaunch& launch) const override {
    if constexpr (kWithCuda) repeat_first_cuda(problem(inputs, outputs), launch);
  }

  static RepeatFirstProblem problem(Tensors inputs, Tensors outputs) {
    return {int(inputs[0].shape[0]), int(inputs[0].shape[1]), inputs[0].as<int64_t>(),
            inputs[1].as<Point>(), outputs[0].as<int64_t>()};
  }
};

const Registration<RepeatFirst> kRepeatFirst("RepeatFirst", {});

}  // namespace
}  // namespace edge3d
