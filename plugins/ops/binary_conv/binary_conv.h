// Binary convolution and linear layers on packed bits.
//
// With n taps and channels, and m of their bits differing from the weights', the dot product of the
// signs is n - 2m. Unused bits of a word are zero in both operands, so they never differ.
#pragma once

#include "core/isa.h"
#include "core/operator.h"

namespace edge3d {

constexpr int kAxes = 3;

// Output channels are handled a word at a time.
constexpr int kBlock = kWordBits;

struct ConvAxis {
  int size = 1;  // Of the input.
  int kernel = 1;
  int stride = 1;
  int dilation = 1;
  int pad = 0;  // Before the first pixel. The padding after the last shows only in `out`.
  int pool = 1;
  int pool_stride = 1;
  int out = 1;  // After pooling.

  // The pixels that one window covers.
  EDGE3D_SHARED int span() const { return (kernel - 1) * dilation + 1; }
};

// A pixel, or a step between two.
struct Place {
  int d, h, w;

  EDGE3D_SHARED static Place of(int index, int height, int width) {
    return {index / width / height, index / width % height, index % width};
  }

  EDGE3D_SHARED Place operator+(const Place& by) const { return {d + by.d, h + by.h, w + by.w}; }
};

// Windows that slide over an input.
struct Sliding {
  ConvAxis axes[kAxes];  // A linear layer is one batch item, with its rows on the last axis.

  EDGE3D_SHARED int taps() const { return axes[0].kernel * axes[1].kernel * axes[2].kernel; }
  EDGE3D_SHARED int pixels() const { return axes[0].size * axes[1].size * axes[2].size; }
  EDGE3D_SHARED int outputs() const { return axes[0].out * axes[1].out * axes[2].out; }

  // Of an output's window, or of the first in its pool. It is negative in the padding.
  EDGE3D_SHARED Place first_pixel(int output) const {
    const Place out = Place::of(output, axes[1].out, axes[2].out);
    const auto first = [](const ConvAxis& axis, int at) {
      return at * axis.pool_stride * axis.stride - axis.pad;
    };
    return {first(axes[0], out.d), first(axes[1], out.h), first(axes[2], out.w)};
  }

  // From a window's first pixel.
  EDGE3D_SHARED Place step_to(int tap) const {
    const Place at = Place::of(tap, axes[1].kernel, axes[2].kernel);
    return {at.d * axes[0].dilation, at.h * axes[1].dilation, at.w * axes[2].dilation};
  }

  EDGE3D_SHARED bool is_inside(const Place& pixel) const {
    return unsigned(pixel.d) < unsigned(axes[0].size) &&
           unsigned(pixel.h) < unsigned(axes[1].size) && unsigned(pixel.w) < unsigned(axes[2].size);
  }

  EDGE3D_SHARED int index_of(const Place& pixel) const {
    return (pixel.d * axes[1].size + pixel.h) * axes[2].size + pixel.w;
  }
};

// A one-channel grid packs its last axis into words, and a window's taps on the last two axes fit
// one word. The kernels unfold that word for each window and see the taps as its channels, so to
// them those two axes have a kernel of one.
struct GridUnfolding {
  int height = 0;  // Zero when the input is not a grid.
  int row_words = 0;
  int kernel_h = 0, kernel_w = 0;
  int stride_h = 0, stride_w = 0;
};

struct BinaryConvProblem : Sliding {
  int batch;
  GridUnfolding grid;
  int words;  // In each input pixel.
  int channels;
  int out_channels;
  int pad_value;  // -1, 0 or +1.

  const Word* input;    // [batch, *size, words], or [batch, size, height, row_words] for a grid.
  const Word* weights;  // [blocks, *kernel, words, kBlock]

  // Either bits = pool(sum >= thresholds) ^ flips, where the pool is an OR ...
  const int32_t* thresholds;  // [blocks, kBlock]
  const Word* flips;          // [blocks]
  Word* bits;                 // [batch, *out, blocks]

  // ... or values = sum * scale + bias, with no pool.
  const float* scale;  // [blocks, kBlock]
  const float* bias;   // [blocks, kBlock]
  float* values;       // [batch, out_channels, *out], or [batch, *out, out_channels].
  bool channels_last;

  EDGE3D_SHARED int blocks() const { return ceil_div(out_channels, kBlock); }
  EDGE3D_SHARED int depth() const { return taps() * words; }
  EDGE3D_SHARED int pool_volume() const { return axes[0].pool * axes[1].pool * axes[2].pool; }

  EDGE3D_SHARED int64_t item_words() const {
    return int64_t(axes[0].size) * (grid.height ? int64_t(grid.height) * grid.row_words
                                                : int64_t(axes[1].size) * axes[2].size * words);
  }

  EDGE3D_SHARED const Word* block_weights(int block) const {
    return weights + int64_t(block) * depth() * kBlock;
  }

  // The used bits of a block's output word.
  EDGE3D_SHARED Word block_mask(int block) const { return low_bits(out_channels - block * kBlock); }
};

template <Isa>
void binary_conv_cpu(const BinaryConvProblem& problem, const Threads& threads);

void binary_conv_cuda(const BinaryConvProblem& problem, const CudaLaunch& launch);

}  // namespace edge3d
