// Finding a window's words in the input, and a block's share of a layer. Both kernels use this.
#pragma once

#include "cuda/collective.cuh"
#include "cuda/divisor.cuh"
#include "cuda/runs.cuh"
#include "ops/binary_conv/binary_conv.h"

namespace edge3d {
namespace {

enum class Input { kPlain, kPadded, kGrid };

inline Input input_kind(const BinaryConvProblem& problem) {
  for (const ConvAxis& axis : problem.axes) {
    const int windows = (axis.out - 1) * axis.pool_stride + axis.pool;
    if (axis.pad || (windows - 1) * axis.stride + axis.span() > axis.size) return Input::kPadded;
  }
  return problem.grid.height ? Input::kGrid : Input::kPlain;
}

// A word of a window, from the window's first.
struct Tap {
  int offset;
  Word used;    // Its bits that are channels. Only a padded layer may rely on it.
  Place place;  // In the kernel.
  Place pixel;
};

struct Window {
  const Word* start;  // Its first word, which in the padding is outside the input.
  Place first;        // Its first pixel, negative in the padding.
};

// Of the word that holds a grid window's first bit.
__device__ inline int grid_offset(const GridUnfolding& grid, const Place& pixel) {
  return (pixel.d * grid.height + pixel.h * grid.stride_h) * grid.row_words +
         int(Word(pixel.w * grid.stride_w) / kWordBits);
}

// The taps in one plane of a grid's window, as one word.
__device__ inline Word unfold(const GridUnfolding& grid, const Word* row, int w) {
  const int shift = w * grid.stride_w & (kWordBits - 1);
  const bool straddles = shift + grid.kernel_w > kWordBits;
  Word taps = 0;
#pragma unroll 5  // The usual kernel.
  for (int y = 0; y < grid.kernel_h; ++y, row += grid.row_words) {
    const Word slice = __funnelshift_r(row[0], straddles ? row[1] : 0, shift);
    taps |= (slice & low_bits(grid.kernel_w)) << (y * grid.kernel_w);
  }
  return taps;
}

// Place::of, by multiplying.
struct PlaceDivisor {
  Divisor height, width;

  PlaceDivisor(const ConvAxis (&axes)[kAxes], int ConvAxis::* size)
      : height(axes[1].*size), width(axes[2].*size) {}

  __device__ Place operator()(int index) const {
    const int line = width.quotient(index);
    return {height.quotient(line), height.remainder(line), width.remainder(index)};
  }
};

// A layer's rows come in lists, and the first row of a list that has no output ends it. A block has
// 32 channels of every `parts`th group of rows in one list.
struct Share {
  int list, part, block;
};

template <class Layer>
struct ConvJob {
  explicit ConvJob(const Layer& layer)
      : layer(layer),
        depth(layer.depth()),
        pool_volume(layer.pool_volume()),
        products(layer.taps() * layer.channels),
        item_words_(layer.item_words()),
        by_outputs_(layer.outputs()),
        by_words_(layer.words),
        by_blocks_(layer.blocks()),
        outputs_(layer.axes, &ConvAxis::out),
        pool_(layer.axes, &ConvAxis::pool),
        kernel_(layer.axes, &ConvAxis::kernel) {}

  // Enough blocks for all rows at `rows_per_block` each, or about `most` if that is fewer.
  int64_t share_out(int rows_per_block, int64_t most) {
    const int64_t sets = int64_t(layer.lists()) * layer.blocks();
    parts = int(lesser<int64_t>(ceil_div(layer.list_rows(), rows_per_block), ceil_div(most, sets)));
    by_parts_ = Divisor(parts);
    return sets * parts;
  }

  __device__ Share share() const {
    const int rest = by_blocks_.quotient(blockIdx.x);
    return {by_parts_.quotient(rest), by_parts_.remainder(rest), by_blocks_.remainder(blockIdx.x)};
  }

  __device__ Tap tap(int index) const {
    const Place at = kernel_(by_words_.quotient(index));
    const ConvAxis* axes = layer.axes;
    const Place pixel{at.d * axes[0].dilation, at.h * axes[1].dilation, at.w * axes[2].dilation};
    const int word = by_words_.remainder(index);
    const Word used = low_bits(greater(layer.channels - word * kWordBits, 0));
    return {offset_of(pixel) + word, used, at, pixel};
  }

  // One of the windows in the pool of an output, which counts through the whole batch.
  __device__ Window window(int output, int in_pool) const {
    const Place out = outputs_(by_outputs_.remainder(output));
    const Place step = pool_volume > 1 ? pool_(in_pool) : Place{};
    const auto along = [](const ConvAxis& axis, int at, int by) {
      return (at * axis.pool_stride + by) * axis.stride - axis.pad;
    };
    const Place first{along(layer.axes[0], out.d, step.d), along(layer.axes[1], out.h, step.h),
                      along(layer.axes[2], out.w, step.w)};
    return {
        held_global(layer.input + by_outputs_.quotient(output) * item_words_ + offset_of(first)),
        first};
  }

  // Of a tap that is not in the padding.
  template <Input Kind>
  __device__ Word fetch(const Window& window, int offset) const {
    const Word* word = window.start + offset;
    return Kind == Input::kGrid ? unfold(layer.grid, word, window.first.w) : *word;
  }

  Layer layer;
  int depth, pool_volume, products;
  int parts = 1;
  int spread_log = 0;  // On tensor cores, this power of two of a tile's rows share each pool.

 private:
  __device__ int offset_of(const Place& pixel) const {
    return layer.grid.height ? grid_offset(layer.grid, pixel) : layer.index_of(pixel) * layer.words;
  }

  int64_t item_words_;
  Divisor by_outputs_, by_words_, by_blocks_, by_parts_;
  PlaceDivisor outputs_, pool_, kernel_;
};

}  // namespace
}  // namespace edge3d
