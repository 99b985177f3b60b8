#include "ops/max_over_axis/max_over_axis.h"

namespace edge3d {
namespace {

class MaxOverAxis : public Operator {
 public:
  explicit MaxOverAxis(const Attributes& attributes) {
    const int rank = attributes.integer("rank", 2, kMaxRank);
    const bool keeps_axis = attributes.integer("keepdims", 0, 1);
    axis_ = attributes.integer("axis", 1, rank - 1);
    inputs_ = {{"input", DType::kFloat, std::vector<int64_t>(rank, kAny)}};
    outputs_ = {{DType::kFloat, {}}};
    for (int axis = 0; axis < rank; ++axis) {
      if (axis != axis_ || keeps_axis)
        outputs_[0].shape.push_back(axis == axis_ ? Extent(1) : Extent::of(0, axis));
    }
  }

 private:
  void run_cpu(Tensors inputs, Tensors outputs, const Threads& threads) const override {
    with_active_isa([&](auto isa) { max_over_axis_cpu<isa>(problem(inputs, outputs), threads); });
  }

  void run_cuda(Tensors inputs, Tensors outputs, const CudaLaunch& launch) const override {
    if constexpr (kWithCuda) max_over_axis_cuda(problem(inputs, outputs), launch);
  }

  MaxOverAxisProblem problem(Tensors inputs, Tensors outputs) const {
    const int inner = int(inputs[0].size(axis_ + 1));
    return {outputs[0].size() / inner, int(inputs[0].shape[axis_]), inner, inputs[0].as<float>(),
            outputs[0].as<float>()};
  }

  int axis_;
};

using enum AttributeKind;
const Registration<MaxOverAxis> kMaxOverAxis("MaxOverAxis",
                                             {{"rank", kInt}, {"axis", kInt}, {"keepdims", kInt}});

}  // namespace
}  // namespace edge3d
