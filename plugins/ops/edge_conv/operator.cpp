#include "core/error.h"
#include "ops/edge_conv/edge_conv.h"
#include "ops/edge_conv/edge_inputs.h"

namespace edge3d {
namespace {

class EdgeOperator : public Operator {
 protected:
  explicit EdgeOperator(const Attributes& attributes)
      : channels_(attributes.integer("channels", 1, 1 << 16)) {
    inputs_ = edge_inputs(channels_);
  }

  int channels_;

 private:
  void check(Tensors inputs) const override { check_edges(inputs); }
};

class FusedEdgeConv : public EdgeOperator {
 public:
  explicit FusedEdgeConv(const Attributes& attributes) : EdgeOperator(attributes) {
    const std::vector<int> widths = attributes.integers("widths", 1, kMaxEdgeWidth);
    require(widths.size() <= kMaxEdgeLayers && (widths.empty() || channels_ <= kMaxEdgeWidth),
            "there are too many layers or channels to fuse");
    fixed_.slope = attributes.real("slope", 0, 1);
    fixed_.last_slope = attributes.integer_or("ends_linear", 0, 0, 1) ? 1 : fixed_.slope;
    fixed_.may_use_half = attributes.integer_or("half", 0, 0, 1);
    fixed_.out_channels = channels_;
    for (const int width : widths) {
      const EdgeLayer layer{fixed_.out_channels, width, nullptr, nullptr};
      append_layer_inputs(layer, inputs_);
      fixed_.layers[fixed_.layer_count++] = layer;
      fixed_.out_channels = width;
    }
    outputs_ = {{DType::kFloat, {Extent::of(2, 0), Extent::of(2, 1), fixed_.out_channels}}};
  }

 private:
  void run_cpu(Tensors inputs, Tensors outputs, const Threads& threads) const override {
    with_active_isa([&](auto isa) { edge_conv_cpu<isa>(problem(inputs, outputs), threads); });
  }

  void run_cuda(Tensors inputs, Tensors outputs, const CudaLaunch& launch) const override {
    if constexpr (kWithCuda) edge_conv_cuda(problem(inputs, outputs), launch);
  }

  EdgeConvProblem problem(Tensors inputs, Tensors outputs) const {
    EdgeConvProblem problem = fixed_;
    static_cast<Edges&>(problem) = edges_in(inputs);
    for (int i = 0; i < problem.layer_count; ++i) {
      problem.layers[i].weights = inputs[3 + 2 * i].as<float>();
      problem.layers[i].bias = inputs[4 + 2 * i].as<float>();
    }
    problem.output = outputs[0].as<float>();
    return problem;
  }

  EdgeConvProblem fixed_{};
};

class PackEdges : public EdgeOperator {
 public:
  explicit PackEdges(const Attributes& attributes) : EdgeOperator(attributes) {
    outputs_ = {{DType::kInt32,
                 {Extent::of(2, 0), Extent::of(2, 1), Extent::of(2, 2), words_for(channels_)}}};
  }

 private:
  void run_cpu(Tensors inputs, Tensors outputs, const Threads& threads) const override {
    with_active_isa([&](auto isa) { pack_edges_cpu<isa>(problem(inputs, outputs), threads); });
  }

  void run_cuda(Tensors inputs, Tensors outputs, const CudaLaunch& launch) const override {
    if constexpr (kWithCuda) pack_edges_cuda(problem(inputs, outputs), launch);
  }

  PackEdgesProblem problem(Tensors inputs, Tensors outputs) const {
    return {edges_in(inputs), outputs[0].as<Word>()};
  }
};

using enum AttributeKind;
const Registration<FusedEdgeConv> kFused("FusedEdgeConv", {{"channels", kInt},
                                                           {"widths", kInts},
                                                           {"slope", kFloat},
                                                           {"ends_linear", kInt},
                                                           {"half", kInt}});
const Registration<PackEdges> kPackEdges("PackEdges", {{"channels", kInt}});

}  // namespace
}  // namespace edge3d
