#include <algorithm>

#include "core/error.h"
#include "ops/binary_conv/binary_conv.h"

namespace edge3d {
namespace {

constexpr int kMaxChannels = 1 << 24;
constexpr int kMaxWindow = 1 << 10;       // A kernel, stride, dilation, padding or pool.
constexpr double kMaxProducts = 1 << 24;  // Larger sums are not exact in float32.
constexpr double kMaxPaddedWords = 1 << 29;

enum class Output { kBits, kValues };

// What convolutions and linear layers share: their weights, their outputs and their kernels.
class PackedLayer : public Operator {
 protected:
  PackedLayer(const Attributes& attributes, Output output) : output_(output) {
    layer_.channels = attributes.integer("channels", 1, kMaxChannels);
    layer_.out_channels = attributes.integer("out_channels", 1, kMaxChannels);
    layer_.words = words_for(layer_.channels);
  }

  // Call once layer_ is complete. `shape` is the output's without its channel axis.
  void declare(std::vector<int64_t> input_shape, std::vector<Extent> shape) {
    require(double(layer_.taps()) * layer_.channels <= kMaxProducts,
            "a binary layer may sum at most 2^24 products");
    const int64_t blocks = layer_.blocks();
    inputs_ = {{"input", DType::kInt32, std::move(input_shape)},
               {"weights", DType::kInt32, {blocks, layer_.depth(), kBlock}}};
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
  virtual void measure(const Tensor& input, const Tensor& output,
                       BinaryConvProblem& problem) const = 0;

  BinaryConvProblem layer_{};
  Output output_;

 private:
  void run_cpu(Tensors inputs, Tensors outputs, const Threads& threads) const override {
    with_active_isa([&](auto isa) { binary_conv_cpu<isa>(problem(inputs, outputs), threads); });
  }

  void run_cuda(Tensors inputs, Tensors outputs, const CudaLaunch& launch) const override {
    if constexpr (kWithCuda) binary_conv_cuda(problem(inputs, outputs), launch);
  }

  BinaryConvProblem problem(Tensors inputs, Tensors outputs) const {
    BinaryConvProblem problem = layer_;
    measure(inputs[0], outputs[0], problem);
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
  PackedConv(const Attributes& attributes, Output output) : PackedLayer(attributes, output) {
    const std::vector<int> kernel = attributes.integers("kernel_shape", 1, kMaxWindow);
    rank_ = int(kernel.size());
    require(1 <= rank_ && rank_ <= kAxes, "kernel_shape must have 1 to 3 values");
    const auto per_axis = [&](const char* name) {
      return attributes.integers_or(name, rank_, 1, 1, kMaxWindow);
    };
    const auto strides = per_axis("strides"), dilations = per_axis("dilations");
    const auto pools = per_axis("pool_shape"), pool_strides = per_axis("pool_strides");
    const auto pads = attributes.integers_or("pads", 2 * rank_, 0, 0, kMaxWindow);
    layer_.pad_value = attributes.integer_or("pad_value", 0, -1, 1);
    layer_.channels_last = attributes.integer_or("channels_last", 0, 0, 1);
    grid_width_ = attributes.integer_or("grid_width", 0, 1, kMaxChannels);

    std::vector<int64_t> input_shape{kAny};
    std::vector<Extent> shape{Extent::of(0, 0)};
    for (int i = 0; i < rank_; ++i) {
      ConvAxis& axis = layer_.axes[kAxes - rank_ + i];
      axis = {1, kernel[i], strides[i], dilations[i], pads[i], pools[i], pool_strides[i], 1};
      padding_[i] = pads[i] + pads[rank_ + i];
      smallest_[i] = axis.span() + (axis.pool - 1) * axis.stride - padding_[i];
      const int step = axis.stride * axis.pool_stride;
      input_shape.push_back(kAny);
      shape.push_back(Extent::of(0, 1 + i, step - smallest_[i], step));
    }
    require(output == Output::kBits ||
                std::ranges::count(pools, 1) + std::ranges::count(pool_strides, 1) == 2 * rank_,
            "only bits can be pooled");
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
    require(rank_ == kAxes && layer_.channels == 1 && h.kernel * w.kernel <= kWordBits &&
                h.dilation * w.dilation == 1 && padding_[0] + padding_[1] + padding_[2] == 0,
            "a grid needs one channel, no padding, and at most 32 undilated taps on its last two "
            "axes");
    layer_.grid = {0, words_for(grid_width_), h.kernel, w.kernel, h.stride, w.stride};
    layer_.channels = h.kernel * w.kernel;
    h.kernel = w.kernel = h.stride = w.stride = 1;
  }

  int64_t input_size(const Tensor& input, int i) const {
    return grid_width_ && i == rank_ - 1 ? grid_width_ : input.shape[1 + i];
  }

  void check(Tensors inputs) const override {
    double padded_words = layer_.words;
    for (int i = 0; i < rank_; ++i) {
      const int64_t size = input_size(inputs[0], i), smallest = greater(smallest_[i], 1);
      require(size >= smallest, "spatial axis ", i, " has size ", size,
              ", but the kernel and pool need at least ", smallest);
      padded_words *= double(size + padding_[i]);
    }
    require(padded_words <= kMaxPaddedWords, "the padded input is too large");
  }

  void measure(const Tensor& input, const Tensor& output,
               BinaryConvProblem& problem) const override {
    problem.batch = int(input.shape[0]);
    for (int i = 0; i < rank_; ++i) {
      ConvAxis& axis = problem.axes[kAxes - rank_ + i];
      axis.size = int(input_size(input, i));
      axis.out = int(output.shape[(output_ == Output::kBits || layer_.channels_last ? 1 : 2) + i]);
    }
    if (grid_width_) {
      GridUnfolding& grid = problem.grid;
      grid.height = problem.axes[1].size;
      problem.axes[1].size = (grid.height - grid.kernel_h) / grid.stride_h + 1;
      problem.axes[2].size = (grid_width_ - grid.kernel_w) / grid.stride_w + 1;
    }
  }

  int rank_;
  int grid_width_;
  int padding_[kAxes];   // On both sides together.
  int smallest_[kAxes];  // The least input that gives one output.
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

  void measure(const Tensor& input, const Tensor&, BinaryConvProblem& problem) const override {
    problem.batch = 1;
    problem.axes[2].size = problem.axes[2].out = int(input.size() / layer_.words);
  }

  int row_axes_;
};

using enum AttributeKind;

const std::vector<AttributeSpec> kConvAttributes{
    {"channels", kInt},    {"out_channels", kInt},  {"kernel_shape", kInts}, {"strides", kInts},
    {"dilations", kInts},  {"pads", kInts},         {"pad_value", kInt},     {"grid_width", kInt},
    {"pool_shape", kInts}, {"pool_strides", kInts}, {"channels_last", kInt}};
const Registration<PackedConv, Output::kBits> kConv("PackedConv", kConvAttributes);
const Registration<PackedConv, Output::kValues> kConvFloat("PackedConvFloat", kConvAttributes);

const std::vector<AttributeSpec> kLinearAttributes{
    {"channels", kInt}, {"out_channels", kInt}, {"row_axes", kInt}, {"flatten", kInts}};
const Registration<PackedLinear, Output::kBits> kLinear("PackedLinear", kLinearAttributes);
const Registration<PackedLinear, Output::kValues> kLinearFloat("PackedLinearFloat",
                                                               kLinearAttributes);

}  // namespace
}  // namespace edge3d
