#include "ops/normalize/normalize.h"

namespace edge3d {
namespace {

class Normalize : public Operator {
 public:
  explicit Normalize(const Attributes&) {
    inputs_ = {cloud_input("points")};
    outputs_ = {{DType::kFloat, {Extent::of(0, 0), Extent::of(0, 1), 3}}};
  }

  size_t cuda_workspace([[maybe_unused]] Tensors inputs) const override {
    if constexpr (kWithCuda)
      return normalize_cuda_workspace(inputs[0].shape[0], inputs[0].shape[1]);
    return 0;
  }

 private:
  void run_cpu(Tensors inputs, Tensors outputs, const Threads& threads) const override {
    with_active_isa([&](auto isa) { normalize_cpu<isa>(problem(inputs, outputs), threads); });
  }

  void run_cuda(Tensors inputs, Tensors outputs, const CudaLaunch& launch) const override {
    if constexpr (kWithCuda) normalize_cuda(problem(inputs, outputs), launch);
  }

  static NormalizeProblem problem(Tensors inputs, Tensors outputs) {
    return {int(inputs[0].shape[0]), int(inputs[0].shape[1]), inputs[0].as<Point>(),
            outputs[0].as<Point>()};
  }
};

const Registration<Normalize> kNormalize("Normalize", {});

}  // namespace
}  // namespace edge3d
