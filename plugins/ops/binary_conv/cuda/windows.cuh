// Finding a window's words in the input. Both kernels share this.
#pragma once

#include "cuda/collective.cuh"
#include "ops/binary_conv/binary_conv.h"

namespace edge3d {
namespace {

// A word of a window: its pixel, from the window's first, and its place in that pixel.
struct Tap {
  Place pixel;
  int word;

  __device__ static Tap of(const BinaryConvProblem& problem, int index) {
    return {problem.step_to(index / problem.words), index % problem.words};
  }
};

struct Window {
  const Word* item;
  Place first;  // Its first pixel, negative in the padding.

  // The first window of a pool. `output` counts through the whole batch.
  __device__ static Window of(const BinaryConvProblem& problem, int output) {
    return {problem.input + output / problem.outputs() * problem.item_words(),
            problem.first_pixel(output % problem.outputs())};
  }

  __device__ Window moved(const Place& by) const { return {item, first + by}; }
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
  const Place pixel = window.moved(tap.pixel).first;
  if (Kind == Input::kGrid) return {unfold(problem.grid, window.item, pixel), 0};
  Word used = 0;
  if (Kind == Input::kPadded) {
    used = low_bits(problem.channels - tap.word * kWordBits);
    if (!problem.is_inside(pixel)) {
      return {problem.pad_value > 0 ? used : 0, problem.pad_value ? used : 0};
    }
  }
  return {window.item[problem.index_of(pixel) * problem.words + tap.word], used};
}

}  // namespace
}  // namespace edge3d
