#include "core/error.h"
#include "ops/align_heading/align_heading.h"

namespace edge3d {
namespace {

class AlignHeading : public Operator {
 public:
  explicit AlignHeading(const Attributes& given) : turns_(given.integer("turns", 1, 4)) {
    require(turns_ != 3, "turns must be 1, 2 or 4, not 3");
    inputs_ = {cloud_input("points")};
    outputs_ = {{DType::kFloat, {Extent::of(0, 0).times(turns_), Extent::of(0, 1), 3}}};
  }

  size_t cuda_workspace([[maybe_unused]] Tensors inputs) const override {
    if constexpr (kWithCuda)
      return align_heading_cuda_workspace(inputs[0].shape[0], inputs[0].shape[1]);
    return 0;
  }

 private:
  void run_cpu(Tensors inputs, Tensors outputs, const Threads& threads) const override {
    with_active_isa([&](auto isa) { align_heading_cpu<isa>(problem(inputs, outputs), threads); });
  }

  void run_cuda(Tensors inputs, Tensors outputs, const CudaLaunch& launch) const override {
    if constexpr (kWithCuda) align_heading_cuda(problem(inputs, outputs), launch);
  }

  AlignHeadingProblem problem(Tensors inputs, Tensors outputs) const {
    return {int(inputs[0].shape[0]), int(inputs[0].shape[1]), turns_, inputs[0].as<Point>(),
            outputs[0].as<Point>()};
  }

  int turns_;
};

const Registration<AlignHeading> kAlignHeading("AlignHeading", {{"turns", AttributeKind::kInt}});

}  // namespace
}  // namespace edge3d
