// What operators that slide a window share: reading its attributes, and the sizes that follow.
#pragma once

#include "core/error.h"
#include "ops/binary_conv/binary_conv.h"

namespace edge3d {

constexpr int kMaxChannels = 1 << 24;
constexpr int kMaxWindow = 1 << 10;       // A kernel, stride, dilation, padding or pool.
constexpr double kMaxProducts = 1 << 24;  // Larger sums are not exact in float32.
constexpr double kMaxPaddedWords = 1 << 29;

class WindowGeometry {
 public:
  // These, and `others`. Only an operator that lists the pool's attributes can be given them.
  static std::vector<AttributeSpec> attributes_with(std::vector<AttributeSpec> others) {
    for (const char* name : {"kernel_shape", "strides", "dilations", "pads"})
      others.push_back({name, AttributeKind::kInts});
    return others;
  }

  // Sets all of `axes` but their sizes. Those before the first spatial axis stay as they are.
  WindowGeometry(const Attributes& attributes, ConvAxis (&axes)[kAxes]) {
    const std::vector<int> kernel = attributes.integers("kernel_shape", 1, kMaxWindow);
    rank_ = int(kernel.size());
    require(1 <= rank_ && rank_ <= kAxes, "kernel_shape must have 1 to 3 values");
    const auto per_axis = [&](const char* name) {
      return attributes.integers_or(name, rank_, 1, 1, kMaxWindow);
    };
    const auto strides = per_axis("strides"), dilations = per_axis("dilations");
    const auto pools = per_axis("pool_shape"), pool_strides = per_axis("pool_strides");
    const auto pads = attributes.integers_or("pads", 2 * rank_, 0, 0, kMaxWindow);
    for (int i = 0; i < rank_; ++i) {
      ConvAxis& axis = axes[kAxes - rank_ + i];
      axis = {1, kernel[i], strides[i], dilations[i], pads[i], pools[i], pool_strides[i], 1};
      padding_[i] = pads[i] + pads[rank_ + i];
      smallest_[i] = axis.span() + (axis.pool - 1) * axis.stride - padding_[i];
      steps_[i] = axis.stride * axis.pool_stride;
      is_pooled_ |= axis.pool * axis.pool_stride > 1;
    }
  }

  int rank() const { return rank_; }
  bool is_pooled() const { return is_pooled_; }
  bool is_padded() const { return padding_[0] + padding_[1] + padding_[2] > 0; }

  // The batch and the output's spatial axes, where the first input's start at `first_axis`.
  std::vector<Extent> output_shape(int first_axis = 1) const {
    std::vector<Extent> shape{Extent::of(0, 0)};
    for (int i = 0; i < rank_; ++i)
      shape.push_back(Extent::of(0, first_axis + i, steps_[i] - smallest_[i], steps_[i]));
    return shape;
  }

  // Of the input's spatial axes, with `words` in each pixel.
  void check_sizes(const int64_t* sizes, int words) const {
    double padded_words = words;
    for (int i = 0; i < rank_; ++i) {
      const int64_t smallest = greater(smallest_[i], 1);
      require(sizes[i] >= smallest, "spatial axis ", i, " has size ", sizes[i],
              ", but the kernel and pool need at least ", smallest);
      padded_words *= double(sizes[i] + padding_[i]);
    }
    require(padded_words <= kMaxPaddedWords, "the padded input is too large");
  }

  int output_size(const int64_t* sizes, int i) const {
    return int((sizes[i] + steps_[i] - smallest_[i]) / steps_[i]);
  }

  // Sets each axis's size and out.
  void measure(const int64_t* sizes, ConvAxis (&axes)[kAxes]) const {
    for (int i = 0; i < rank_; ++i) {
      axes[kAxes - rank_ + i].size = int(sizes[i]);
      axes[kAxes - rank_ + i].out = output_size(sizes, i);
    }
  }

 private:
  int rank_;
  bool is_pooled_ = false;
  int padding_[kAxes] = {};  // On both sides together.
  int smallest_[kAxes];      // The least input that gives one output.
  int steps_[kAxes];         // From one output to the next.
};

// The sizes of a binary layer, short of its geometry.
inline BinaryConvProblem layer_with_channels(const Attributes& attributes) {
  BinaryConvProblem layer{};
  layer.channels = attributes.integer("channels", 1, kMaxChannels);
  layer.out_channels = attributes.integer("out_channels", 1, kMaxChannels);
  layer.words = words_for(layer.channels);
  layer.pad_value = attributes.integer_or("pad_value", 0, -1, 1);
  return layer;
}

// Call once the layer is complete.
inline InputSpec weights_input(const BinaryConvProblem& layer) {
  require(double(layer.taps()) * layer.channels <= kMaxProducts,
          "a binary layer may sum at most 2^24 products");
  return {"weights", DType::kInt32, {layer.blocks(), layer.depth(), kBlock}};
}

// [batch, *spatial axes, last]
inline std::vector<int64_t> channel_last_shape(int rank, int64_t last) {
  std::vector<int64_t> shape(1 + rank, kAny);
  shape.push_back(last);
  return shape;
}

}  // namespace edge3d
