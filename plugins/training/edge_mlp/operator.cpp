#include <algorithm>

#include "ops/edge_conv/edge_inputs.h"
#include "training/edge_mlp/edge_mlp.h"

namespace edge3d {
namespace {

class EdgeMlpOperator : public TrainingOperator {
 protected:
  explicit EdgeMlpOperator(const Attributes& attributes) {
    const std::vector<int> widths = attributes.integers("widths", 1, kMaxEdgeWidth);
    fixed_.layer_count = int(widths.size()) - 1;
    require(1 <= fixed_.layer_count && fixed_.layer_count <= kMaxEdgeLayers,
            "there must be from 1 to ", kMaxEdgeLayers, " layers");
    std::ranges::transform(widths, fixed_.widths, channel_count);
    fixed_.activation = activation_in(attributes);
    inputs_ = edge_inputs(widths[0]);
    inputs_.push_back({"parameters", DType::kFloat, {fixed_.start_of(fixed_.layer_count)}});
  }

  void check(Tensors inputs) const override {
    check_edges(inputs);
    require(inputs[2].shape[2] <= kChunkEdges, "k may be at most ", kChunkEdges);
  }

  EdgeMlpProblem problem(Tensors inputs) const {
    EdgeMlpProblem problem = fixed_;
    static_cast<Edges&>(problem) = edges_in(inputs);
    problem.parameters = inputs[3].as<float>();
    return problem;
  }

  EdgeMlpProblem fixed_{};
};

class EdgeMlp : public EdgeMlpOperator {
 public:
  explicit EdgeMlp(const Attributes& attributes) : EdgeMlpOperator(attributes) {
    const std::vector<Extent> shape{Extent::of(2, 0), Extent::of(2, 1), fixed_.out_channels()};
    outputs_ = {{DType::kFloat, shape}, {DType::kInt32, shape}};
  }

 private:
  void run_cpu(Tensors inputs, Tensors outputs, const Threads& threads) const override {
    with_active_isa([&](auto isa) {
      edge_mlp_cpu<isa>(problem(inputs), outputs[0].as<float>(), outputs[1].as<int32_t>(), threads);
    });
  }
};

class EdgeMlpGradient : public EdgeMlpOperator {
 public:
  explicit EdgeMlpGradient(const Attributes& attributes)
      : EdgeMlpOperator(attributes), parts_(parts_in(attributes)) {
    inputs_.push_back({"winners", DType::kInt32, {kAny, kAny, fixed_.out_channels()}});
    inputs_.push_back({"gradient", DType::kFloat, {kAny, kAny, fixed_.out_channels()}});
    outputs_ = {{DType::kFloat, {parts_, fixed_.start_of(fixed_.layer_count)}}};
    for (const int terms : {0, 1}) {
      outputs_.push_back(
          {DType::kFloat, {Extent::of(terms, 0), Extent::of(terms, 1), fixed_.widths[0]}});
    }
  }

 private:
  void check(Tensors inputs) const override {
    EdgeMlpOperator::check(inputs);
    require_same_size(inputs, 0, {2, 4, 5}, "batch size");
    require_same_size(inputs, 1, {2, 4, 5}, "number of centres");
  }

  void run_cpu(Tensors inputs, Tensors outputs, const Threads& threads) const override {
    const EdgeMlpGradients gradients{parts_,
                                     inputs[4].as<int32_t>(),
                                     inputs[5].as<float>(),
                                     outputs[0].as<float>(),
                                     outputs[1].as<float>(),
                                     outputs[2].as<float>()};
    with_active_isa(
        [&](auto isa) { edge_mlp_gradient_cpu<isa>(problem(inputs), gradients, threads); });
  }

  int parts_;
};

using enum AttributeKind;
const std::vector<AttributeSpec> kAttributes{{"widths", kInts}, {"binary", kInt}, {"parts", kInt}};
const Registration<EdgeMlp> kForward("EdgeMlp", kAttributes);
const Registration<EdgeMlpGradient> kBackward("EdgeMlpGradient", kAttributes);

}  // namespace
}  // namespace edge3d
