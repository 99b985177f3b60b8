#include "ops/attentive_pool/attentive_pool.h"
#include "ops/edge_conv/edge_inputs.h"

namespace edge3d {
namespace {

class AttentivePool : public Operator {
 public:
  explicit AttentivePool(const Attributes& attributes)
      : channels_(attributes.integer("channels", 1, kMaxEdgeWidth)),
        slope_(attributes.real("slope", 0, 1)) {
    inputs_ = edge_inputs(channels_);
    inputs_.push_back({"lengths", DType::kFloat, {kAny, kAny, kAny}});
    inputs_.push_back({"along", DType::kFloat, {channels_}});
    append_layer_inputs({channels_, channels_, nullptr, nullptr}, inputs_);
    outputs_ = {{DType::kFloat, {Extent::of(2, 0), Extent::of(2, 1), channels_}}};
  }

 private:
  void check(Tensors inputs) const override {
    check_edges(inputs);
    for (int axis = 0; axis < 3; ++axis) require_same_size(inputs, axis, {2, 3}, "edges");
    require(inputs[2].shape[2] <= kMaxAttended, "it takes at most ", kMaxAttended, " neighbours");
  }

  void run_cpu(Tensors inputs, Tensors outputs, const Threads& threads) const override {
    with_active_isa([&](auto isa) { attentive_pool_cpu<isa>(problem(inputs, outputs), threads); });
  }

  void run_cuda(Tensors inputs, Tensors outputs, const CudaLaunch& launch) const override {
    if constexpr (kWithCuda) attentive_pool_cuda(problem(inputs, outputs), launch);
  }

  AttentivePoolProblem problem(Tensors inputs, Tensors outputs) const {
    const EdgeLayer layer{channels_, channels_, inputs[5].as<float>(), inputs[6].as<float>()};
    return {edges_in(inputs),      inputs[3].as<float>(), inputs[4].as<float>(), slope_, layer,
            outputs[0].as<float>()};
  }

  int channels_;
  float slope_;
};

const Registration<AttentivePool> kAttentivePool("AttentivePool",
                                                 {{"channels", AttributeKind::kInt},
                                                  {"slope", AttributeKind::kFloat}});

}  // namespace
}  // namespace edge3d
