#include "ops/binary_conv/geometry.h"
#include "ops/scatter_cells/scatter_cells.h"

namespace edge3d {
namespace {

class ScatterCells : public Operator {
 public:
  explicit ScatterCells(const Attributes& attributes)
      : rank_(attributes.integer("rank", 1, kAxes)) {
    const int projected = attributes.integer_or("out_channels", 0, 1, kMaxEdgeWidth);
    layer_.channels = attributes.integer("channels", 1, projected ? kMaxEdgeWidth : kMaxChannels);
    layer_.out_channels = projected ? projected : layer_.channels;
    inputs_ = {{"rows", DType::kFloat, channel_last_shape(rank_, layer_.channels)},
               live_input("live", rank_),
               {"empty", DType::kFloat, {layer_.out_channels}}};
    if (projected) append_layer_inputs(layer_, inputs_);
    outputs_ = {{DType::kFloat, {Extent::of(0, 0), layer_.out_channels}}};
    for (int axis = 1; axis <= rank_; ++axis) outputs_[0].shape.push_back(Extent::of(0, axis));
  }

 private:
  void check(Tensors inputs) const override {
    require_same_map(inputs[1], 2, inputs[0].shape[0], std::span(inputs[0].shape + 1, rank_),
                     "live");
  }

  void run_cpu(Tensors inputs, Tensors outputs, const Threads& threads) const override {
    with_active_isa([&](auto isa) { scatter_cells_cpu<isa>(problem(inputs, outputs), threads); });
  }

  void run_cuda(Tensors inputs, Tensors outputs, const CudaLaunch& launch) const override {
    if constexpr (kWithCuda) scatter_cells_cuda(problem(inputs, outputs), launch);
  }

  ScatterCellsProblem problem(Tensors inputs, Tensors outputs) const {
    EdgeLayer layer = layer_;
    if (inputs.size() > 3)
      layer.weights = inputs[3].as<float>(), layer.bias = inputs[4].as<float>();
    return {.batch = int(inputs[0].shape[0]),
            .live = {inputs[1].as<int32_t>(), int(inputs[1].size(2))},
            .layer = layer,
            .rows = inputs[0].as<float>(),
            .empty = inputs[2].as<float>(),
            .output = outputs[0].as<float>()};
  }

  int rank_;
  EdgeLayer layer_{};
};

using enum AttributeKind;
const Registration<ScatterCells> kScatterCells("ScatterCells", {{"rank", kInt},
                                                                {"channels", kInt},
                                                                {"out_channels", kInt}});

}  // namespace
}  // namespace edge3d
