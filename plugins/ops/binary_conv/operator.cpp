#include <array>

#include "ops/binary_conv/binary_layer.h"
#include "ops/binary_conv/geometry.h"

namespace edge3d {
namespace {

enum class Output { kBits, kValues };

// What convolutions and linear layers share: their weights, their outputs and their kernels.
class PackedLayer : public BinaryLayer {
 protected:
  PackedLayer(const Attributes& attributes, Output output)
      : layer_(layer_with_channels(attributes)), output_(output) {}

  // Call once layer_ is complete. `shape` is the output's without its channel axis.
  void declare(std::vector<int64_t> input_shape, std::vector<Extent> shape) {
    const int64_t blocks = layer_.blocks();
    inputs_ = {{"input", DType::kInt32, std::move(input_shape)}, weights_input(layer_)};
    if (output_ == Output::kBits) {
      inputs_.push_back({"thresholds", DType::kInt32, {blocks, kBlock}});
      inputs_.push_back({"flips", DType::kInt32, {blocks}});
      shape.push_back(blocks);
      outputs_ = {{DType::kInt32, std::move(shape)}};
    } else {
      inputs_.push_back({"scale", DType::kFloat, {blocks, kBlock}});
      inputs_.push_back({"bias", DType::kFloat, {blocks, kBlock}});
      shape.insert(layer_.channels_last ? shape.end() : shape.begin() + 1, layer_.out_channels);
      outputs_ = {{DType::kFloat, std::move(shape)}};
    }
  }

  // Fills in the batch and each axis's size and out.
  virtual void measure(const Tensor& input, BinaryConvProblem& problem) const = 0;

  BinaryConvProblem layer_;
  Output output_;

 private:
  void run_cpu(Tensors inputs, Tensors outputs, const Threads& threads) const override {
    with_active_isa([&](auto isa) { binary_conv_cpu<isa>(problem(inputs, outputs), threads); });
  }

  void run_cuda(Tensors inputs, Tensors outputs, const CudaLaunch& launch) const override {
    if constexpr (kWithCuda) binary_conv_cuda(problem(inputs, outputs), launch);
  }

  BinaryConvProblem problem(Tensors inputs, Tensors outputs) const override {
    BinaryConvProblem problem = layer_;
    measure(inputs[0], problem);
    problem.input = inputs[0].as<Word>();
    problem.weights = inputs[1].as<Word>();
    if (output_ == Output::kBits) {
      problem.thresholds = inputs[2].as<int32_t>();
      problem.flips = inputs[3].as<Word>();
      problem.bits = outputs[0].as<Word>();
    } else {
      problem.scale = inputs[2].as<float>();
      problem.bias = inputs[3].as<float>();
      problem.values = outputs[0].as<float>();
    }
    return problem;
  }
};

class PackedConv : public PackedLayer {
 public:
  PackedConv(const Attributes& attributes, Output output)
      : PackedLayer(attributes, output),
        geometry_(attributes, layer_.axes),
        grid_width_(attributes.integer_or("grid_width", 0, 1, kMaxChannels)) {
    layer_.channels_last = attributes.integer_or("channels_last", 0, 0, 1);
    require(output == Output::kBits || !geometry_.is_pooled(), "only bits can be pooled");
    std::vector<int64_t> input_shape(1 + geometry_.rank(), kAny);
    std::vector<Extent> shape = geometry_.output_shape();
    if (grid_width_) {
      unfold_grid();
      input_shape.back() = layer_.grid.row_words;
      shape.back() = (grid_width_ + shape.back().add) / shape.back().divide;
    } else {
      input_shape.push_back(layer_.words);
    }
    declare(std::move(input_shape), std::move(shape));
  }

 private:
  void unfold_grid() {
    ConvAxis &h = layer_.axes[1], &w = layer_.axes[2];
    require(geometry_.rank() == kAxes && layer_.channels == 1 && h.kernel * w.kernel <= kWordBits &&
                h.dilation * w.dilation == 1 && !geometry_.is_padded(),
            "a grid needs one channel, no padding, and at most 32 undilated taps on its last two "
            "axes");
    layer_.grid = {0, words_for(grid_width_), h.kernel, w.kernel, h.stride, w.stride};
    layer_.channels = h.kernel * w.kernel;
    h.kernel = w.kernel = h.stride = w.stride = 1;
  }

  std::array<int64_t, kAxes> input_sizes(const Tensor& input) const {
    return {input.shape[1], input.shape[2], grid_width_ ? grid_width_ : input.shape[3]};
  }

  void check(Tensors inputs) const override {
    geometry_.check_sizes(input_sizes(inputs[0]).data(), layer_.words);
  }

  void measure(const Tensor& input, BinaryConvProblem& problem) const override {
    problem.batch = int(input.shape[0]);
    geometry_.measure(input_sizes(input).data(), problem.axes);
    if (grid_width_) {
      GridUnfolding& grid = problem.grid;
      grid.height = problem.axes[1].size;
      problem.axes[1].size = (grid.height - grid.kernel_h) / grid.stride_h + 1;
      problem.axes[2].size = (grid_width_ - grid.kernel_w) / grid.stride_w + 1;
    }
  }

  WindowGeometry geometry_;
  int grid_width_;
};

// Acts on the last axis, and on the `flatten` axes before it, of an input with `row_axes` others.
class PackedLinear : public PackedLayer {
 public:
  PackedLinear(const Attributes& attributes, Output output)
      : PackedLayer(attributes, output), row_axes_(attributes.integer("row_axes", 1, 4)) {
    const std::vector<int> flatten = attributes.integers("flatten", 1, kMaxChannels);
    require(flatten.size() <= kAxes, "flatten may have at most 3 values");
    std::vector<int64_t> input_shape(row_axes_, kAny);
    input_shape.insert(input_shape.end(), flatten.begin(), flatten.end());
    input_shape.push_back(layer_.words);
    for (const int size : flatten) {
      require(double(layer_.channels) * size <= kMaxProducts, "flatten is too large");
      layer_.channels *= size;
      layer_.words *= size;
    }
    layer_.channels_last = true;

    std::vector<Extent> shape;
    for (int axis = 0; axis < row_axes_; ++axis) shape.push_back(Extent::of(0, axis));
    declare(std::move(input_shape), std::move(shape));
  }

 private:
  void check(Tensors inputs) const override {
    const double rows = double(inputs[0].size() / layer_.words);
    require(rows * greater(layer_.words, layer_.out_channels) <= 2 * kMaxPaddedWords,
            "the batch is too large");
  }

  void measure(const Tensor& input, BinaryConvProblem& problem) const override {
    problem.batch = 1;
    problem.axes[2].size = problem.axes[2].out = int(input.size() / layer_.words);
  }

  int row_axes_;
};

using enum AttributeKind;

const auto kConvAttributes = WindowGeometry::attributes_with({{"channels", kInt},
                                                              {"out_channels", kInt},
                                                              {"pad_value", kInt},
                                                              {"grid_width", kInt},
                                                              {"pool_shape", kInts},
                                                              {"pool_strides", kInts},
                                                              {"channels_last", kInt}});
const Registration<PackedConv, Output::kBits> kConv("PackedConv", kConvAttributes);
const Registration<PackedConv, Output::kValues> kConvFloat("PackedConvFloat", kConvAttributes);

const std::vector<AttributeSpec> kLinearAttributes{
    {"channels", kInt}, {"out_channels", kInt}, {"row_axes", kInt}, {"flatten", kInts}};
const Registration<PackedLinear, Output::kBits> kLinear("PackedLinear", kLinearAttributes);
const Registration<PackedLinear, Output::kValues> kLinearFloat("PackedLinearFloat",
                                                               kLinearAttributes);

}  // namespace
}  // namespace edge3d
