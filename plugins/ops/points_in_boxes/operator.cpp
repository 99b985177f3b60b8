#include "ops/points_in_boxes/points_in_boxes.h"

namespace edge3d {
namespace {

class PointsInBoxes : public Operator {
 public:
  explicit PointsInBoxes(const Attributes& attributes)
      : k_(attributes.integer("k", 1, 1 << 16)), margin_(attributes.real("margin", 0, 1e18f)) {
    inputs_ = {cloud_input("points"),
               {"boxes", DType::kFloat, {kAny, kAny, kBoxFields}, kMaxBoxes},
               {"headings", DType::kFloat, {kAny, kAny, 2}}};
    outputs_ = {{DType::kFloat, {Extent::of(0, 0), Extent::of(1, 1), k_, 3}},
                {DType::kInt64, {Extent::of(0, 0), Extent::of(1, 1)}}};
  }

  size_t cuda_workspace([[maybe_unused]] Tensors inputs) const override {
    if constexpr (kWithCuda)
      return points_in_boxes_cuda_workspace(inputs[0].shape[0], inputs[0].shape[1],
                                            inputs[1].shape[1]);
    return 0;
  }

 private:
  void check(Tensors inputs) const override {
    require_same_size(inputs, 0, {0, 1, 2}, "batch size");
    require_same_size(inputs, 1, {1, 2}, "number of boxes");
  }

  void run_cpu(Tensors inputs, Tensors outputs, const Threads& threads) const override {
    with_active_isa([&](auto isa) { points_in_boxes_cpu<isa>(problem(inputs, outputs), threads); });
  }

  void run_cuda(Tensors inputs, Tensors outputs, const CudaLaunch& launch) const override {
    if constexpr (kWithCuda) points_in_boxes_cuda(problem(inputs, outputs), launch);
  }

  PointsInBoxesProblem problem(Tensors inputs, Tensors outputs) const {
    return {.points = inputs[0].as<Point>(),
            .boxes = {inputs[1].as<float>(), inputs[2].as<float>()},
            .gathered = outputs[0].as<Point>(),
            .counts = outputs[1].as<int64_t>(),
            .batch = int(inputs[0].shape[0]),
            .count = int(inputs[0].shape[1]),
            .box_count = int(inputs[1].shape[1]),
            .k = k_,
            .margin = margin_};
  }

  int k_;
  float margin_;
};

const Registration<PointsInBoxes> kPointsInBoxes("PointsInBoxes",
                                                 {{"k", AttributeKind::kInt},
                                                  {"margin", AttributeKind::kFloat}});

}  // namespace
}  // namespace edge3d
