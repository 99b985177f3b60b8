// Finding a window's words in the input, and writing its result. Both kernels share this.
#pragma once

#include "cuda/collective.cuh"
#include "ops/binary_conv/binary_conv.h"

namespace edge3d {
namespace {

struct Place {
  int d, h, w;

  __device__ static Place of(int index, int height, int width) {
    return {index / width / height, index / width % height, index % width};
  }
};

// A word of a window: its pixel, from the window's first, and its place in that pixel.
struct Tap {
  Place pixel;
  int word;

  __device__ static Tap of(const BinaryConvProblem& problem, int index) {
    const ConvAxis* axes = problem.axes;
    const Place tap = Place::of(index / problem.words, axes[1].kernel, axes[2].kernel);
    return {{tap.d * axes[0].dilation, tap.h * axes[1].dilation, tap.w * axes[2].dilation},
            index % problem.words};
  }
};

struct Window {
  const Word* item;
  Place first;  // Its first pixel, negative in the padding.

  // The first window of a pool. `output` counts through the whole batch.
  __device__ static Window of(const BinaryConvProblem& problem, int output) {
    const ConvAxis* axes = problem.axes;
    const Place out = Place::of(output % problem.outputs(), axes[1].out, axes[2].out);
    const auto first = [](const ConvAxis& axis, int at) {
      return at * axis.pool_stride * axis.stride - axis.pad;
    };
    return {problem.input + output / problem.outputs() * problem.item_words(),
            {first(axes[0], out.d), first(axes[1], out.h), first(axes[2], out.w)}};
  }

  __device__ Window moved(const Place& by) const {
    return {item, {first.d + by.d, first.h + by.h, first.w + by.w}};
  }
};

// From a pool's first window to another, in pixels.
__device__ inline Place pool_step(const BinaryConvProblem& problem, int index) {
  const ConvAxis* axes = problem.axes;
  const Place step = Place::of(index, axes[1].pool, axes[2].pool);
  return {step.d * axes[0].stride, step.h * axes[1].stride, step.w * axes[2].stride};
}

enum class Input { kPlain, kPadded, kGrid };

inline Input input_kind(const BinaryConvProblem& problem) {
  for (const ConvAxis& axis : problem.axes) {
    const int windows = (axis.out - 1) * axis.pool_stride + axis.pool;
    if (axis.pad || (windows - 1) * axis.stride + axis.span() > axis.size) return Input::kPadded;
  }
  return problem.grid.height ? Input::kGrid : Input::kPlain;
}

struct Fetched {
  Word bits;
  Word counted;  // The bits that count: none on zero padding.
};

__device__ inline Word unfold(const GridUnfolding& grid, const Word* item, const Place& pixel) {
  const int start = pixel.w * grid.stride_w, shift = start % kWordBits;
  const Word* row =
      item + (pixel.d * grid.height + pixel.h * grid.stride_h) * grid.row_words + start / kWordBits;
  const bool straddles = shift + grid.kernel_w > kWordBits;
  Word taps = 0;
  for (int y = 0; y < grid.kernel_h; ++y, row += grid.row_words) {
    const Word slice = __funnelshift_r(row[0], straddles ? row[1] : 0, shift);
    taps |= (slice & low_bits(grid.kernel_w)) << (y * grid.kernel_w);
  }
  return taps;
}

// Only Input::kPadded fills in `counted`.
template <Input Kind>
__device__ Fetched fetch(const BinaryConvProblem& problem, const Window& window, const Tap& tap) {
  const ConvAxis* axes = problem.axes;
  const Place pixel = window.moved(tap.pixel).first;
  if (Kind == Input::kGrid) return {unfold(problem.grid, window.item, pixel), 0};
  Word used = 0;
  if (Kind == Input::kPadded) {
    used = low_bits(problem.channels - tap.word * kWordBits);
    if (unsigned(pixel.d) >= unsigned(axes[0].size) ||
        unsigned(pixel.h) >= unsigned(axes[1].size) ||
        unsigned(pixel.w) >= unsigned(axes[2].size)) {
      return {problem.pad_value > 0 ? used : 0, problem.pad_value ? used : 0};
    }
  }
  const int index = (pixel.d * axes[1].size + pixel.h) * axes[2].size + pixel.w;
  return {window.item[index * problem.words + tap.word], used};
}

__device__ inline void write_value(const BinaryConvProblem& problem, int64_t output, int channel,
                                   int sum) {
  if (channel >= problem.out_channels) return;
  const int outputs = problem.outputs();
  const int64_t item = int(output) / outputs;
  const int64_t at = problem.channels_last
                         ? output * problem.out_channels + channel
                         : output + (item * (problem.out_channels - 1) + channel) * outputs;
  problem.values[at] = sum * problem.scale[channel] + problem.bias[channel];
}

__device__ inline void write_bits(const BinaryConvProblem& problem, int64_t output, int block,
                                  Word reached) {
  problem.bits[output * problem.blocks() + block] =
      (reached ^ problem.flips[block]) & problem.block_mask(block);
}

}  // namespace
}  // namespace edge3d
