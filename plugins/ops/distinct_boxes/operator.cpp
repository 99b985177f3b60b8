#include "ops/distinct_boxes/distinct_boxes.h"

namespace edge3d {
namespace {

class DistinctBoxes : public Operator {
 public:
  explicit DistinctBoxes(const Attributes& attributes)
      : k_(attributes.integer("k", 1, kMaxBoxes)), margin_(attributes.real("margin", 0, 1e18f)) {
    inputs_ = {{"boxes", DType::kFloat, {kAny, kAny, kBoxFields}, kMaxBoxes},
               {"headings", DType::kFloat, {kAny, kAny, 2}},
               {"scores", DType::kFloat, {kAny, kAny}}};
    outputs_ = {{DType::kInt64, {Extent::of(0, 0), k_}}, {DType::kFloat, {Extent::of(0, 0), k_}}};
  }

 private:
  void check(Tensors inputs) const override {
    require_same_size(inputs, 0, {0, 1, 2}, "batch size");
    require_same_size(inputs, 1, {0, 1, 2}, "number of boxes");
  }

  void run_cpu(Tensors inputs, Tensors outputs, const Threads& threads) const override {
    with_active_isa([&](auto isa) { distinct_boxes_cpu<isa>(problem(inputs, outputs), threads); });
  }

  void run_cuda(Tensors inputs, Tensors outputs, const CudaLaunch& launch) const override {
    if constexpr (kWithCuda) distinct_boxes_cuda(problem(inputs, outputs), launch);
  }

  DistinctBoxesProblem problem(Tensors inputs, Tensors outputs) const {
    return {.boxes = {inputs[0].as<float>(), inputs[1].as<float>()},
            .scores = inputs[2].as<float>(),
            .indices = outputs[0].as<int64_t>(),
            .kept_scores = outputs[1].as<float>(),
            .batch = int(inputs[0].shape[0]),
            .count = int(inputs[0].shape[1]),
            .k = k_,
            .margin = margin_};
  }

  int k_;
  float margin_;
};

const Registration<DistinctBoxes> kDistinctBoxes("DistinctBoxes",
                                                 {{"k", AttributeKind::kInt},
                                                  {"margin", AttributeKind::kFloat}});

}  // namespace
}  // namespace edge3d
