#include "ops/drop_strays/drop_strays.h"

namespace edge3d {
namespace {

class DropStrays : public Operator {
 public:
  explicit DropStrays(const Attributes& given) : most_(given.integer("most", 1, kMostStrays)) {
    inputs_ = {cloud_input("points")};
    outputs_ = {{DType::kFloat, {Extent::of(0, 0), Extent::of(0, 1), 3}}};
  }

  size_t cuda_workspace([[maybe_unused]] Tensors inputs) const override {
    if constexpr (kWithCuda)
      return drop_strays_cuda_workspace(inputs[0].shape[0], inputs[0].shape[1]);
    return 0;
  }

 private:
  void run_cpu(Tensors inputs, Tensors outputs, const Threads& threads) const override {
    with_active_isa([&](auto isa) { drop_strays_cpu<isa>(problem(inputs, outputs), threads); });
  }

  void run_cuda(Tensors inputs, Tensors outputs, const CudaLaunch& launch) const override {
    if constexpr (kWithCuda) drop_strays_cuda(problem(inputs, outputs), launch);
  }

  DropStraysProblem problem(Tensors inputs, Tensors outputs) const {
    return {int(inputs[0].shape[0]), int(inputs[0].shape[1]), most_, inputs[0].as<Point>(),
            outputs[0].as<Point>()};
  }

  int most_;
};

const Registration<DropStrays> kDropStrays("DropStrays", {{"most", AttributeKind::kInt}});

}  // namespace
}  // namespace edge3d
