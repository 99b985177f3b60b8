#include "core/error.h"
#include "ops/edge_conv/edge_inputs.h"
#include "ops/int8_mlp/int8_mlp.h"

namespace edge3d {
namespace {

// The last two inputs hold every layer's weights and totals, and every stage's three vectors.
class Int8Operator : public Operator {
 protected:
  explicit Int8Operator(const Attributes& attributes) {
    const std::vector<int> widths = attributes.integers("widths", 1, 1 << 14);
    require(!widths.empty() && widths.size() <= kMaxInt8Layers, "it takes from one to ",
            kMaxInt8Layers, " layers");
    const std::vector<float> slopes = attributes.reals("slopes", widths.size() + 1, 0, 1);
    fixed_.input.width = attributes.integer("channels", 1, kMaxInt8Channels);
    fixed_.input.slope = slopes[0];
    const Int8Stage* before = &fixed_.input;
    for (const int width : widths) {
      require(!fixed_.layer_count || before->width <= kMaxInt8Hidden, "a hidden layer is too wide");
      Int8Layer& layer = fixed_.layers[fixed_.layer_count++];
      layer.width = width, layer.slope = slopes[fixed_.layer_count];
      layer.quads = before->padded() / kQuad;
      before = &layer;
    }
  }

  void append_parameter_inputs() {
    int64_t words = 0, floats = 3 * fixed_.input.padded();
    for (const Int8Layer& layer : std::span(fixed_.layers, fixed_.layer_count))
      words += layer.padded() * (layer.quads + 1), floats += 3 * layer.padded();
    inputs_.push_back({"weights", DType::kInt32, {words}});
    inputs_.push_back({"scales", DType::kFloat, {floats}});
  }

  virtual void read_source(Tensors inputs, Int8MlpProblem& problem) const = 0;

  Int8MlpProblem fixed_{};

 private:
  void run_cpu(Tensors inputs, Tensors outputs, const Threads& threads) const override {
    with_active_isa([&](auto isa) { int8_mlp_cpu<isa>(problem(inputs, outputs), threads); });
  }

  void run_cuda(Tensors inputs, Tensors outputs, const CudaLaunch& launch) const override {
    if constexpr (kWithCuda) int8_mlp_cuda(problem(inputs, outputs), launch);
  }

  Int8MlpProblem problem(Tensors inputs, Tensors outputs) const {
    Int8MlpProblem problem = fixed_;
    read_source(inputs, problem);
    const int32_t* words = inputs[inputs.size() - 2].as<int32_t>();
    const float* floats = inputs.back().as<float>();
    const auto place = [&](Int8Stage& stage) {
      for (const float** vector : {&stage.scale, &stage.bias, &stage.zero})
        *vector = floats, floats += stage.padded();
    };
    place(problem.input);
    for (Int8Layer& layer : std::span(problem.layers, problem.layer_count)) {
      place(layer);
      layer.weights = words, words += layer.padded() * layer.quads;
      layer.totals = words, words += layer.padded();
    }
    problem.groups = outputs[0].size() / problem.last().width;
    problem.output = outputs[0].as<float>();
    return problem;
  }
};

// On the last axis. With `pools`, the maximum then removes the axis before it.
class Int8Mlp : public Int8Operator {
 public:
  explicit Int8Mlp(const Attributes& attributes)
      : Int8Operator(attributes), pools_(attributes.integer_or("pools", 0, 0, 1)) {
    const int rank = attributes.integer("rank", 2 + pools_, kMaxRank);
    inputs_ = {{"rows", DType::kFloat, std::vector<int64_t>(rank, kAny)}};
    inputs_[0].shape.back() = fixed_.input.width;
    append_parameter_inputs();
    outputs_ = {{DType::kFloat, {}}};
    for (int axis = 0; axis < rank - 1 - pools_; ++axis)
      outputs_[0].shape.push_back(Extent::of(0, axis));
    outputs_[0].shape.push_back(fixed_.last().width);
  }

 private:
  int64_t group_size(const Tensor& rows) const { return pools_ ? rows.shape[rows.rank - 2] : 1; }

  void check(Tensors inputs) const override {
    require(group_size(inputs[0]) > 0, "a maximum needs at least one row");
  }

  void read_source(Tensors inputs, Int8MlpProblem& problem) const override {
    problem.rows = inputs[0].as<float>();
    problem.group_size = int(group_size(inputs[0]));
  }

  bool pools_;
};

class Int8EdgeConv : public Int8Operator {
 public:
  explicit Int8EdgeConv(const Attributes& attributes) : Int8Operator(attributes) {
    inputs_ = edge_inputs(fixed_.input.width);
    append_parameter_inputs();
    outputs_ = {{DType::kFloat, {Extent::of(2, 0), Extent::of(2, 1), fixed_.last().width}}};
  }

 private:
  void check(Tensors inputs) const override { check_edges(inputs); }

  void read_source(Tensors inputs, Int8MlpProblem& problem) const override {
    problem.edges = edges_in(inputs);
    problem.group_size = problem.edges.k;
  }
};

using enum AttributeKind;
const Registration<Int8Mlp> kMlp(
    "Int8Mlp",
    {{"channels", kInt}, {"widths", kInts}, {"slopes", kFloats}, {"rank", kInt}, {"pools", kInt}});
const Registration<Int8EdgeConv> kEdgeConv("Int8EdgeConv", {{"channels", kInt},
                                                            {"widths", kInts},
                                                            {"slopes", kFloats}});

}  // namespace
}  // namespace edge3d
