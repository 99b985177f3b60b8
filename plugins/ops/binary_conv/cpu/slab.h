// The part of a convolution that one task computes, and its copy of the input.
#pragma once

#include <algorithm>

#include "cpu/scratch.h"
#include "ops/binary_conv/cpu/mismatches.h"

namespace edge3d {
namespace {

struct SlabAxis : ConvAxis {
  int first_out;    // The slab's first pooled output.
  int outs;         // Pooled outputs.
  int windows;      // Outputs before pooling.
  int first_pixel;  // Negative inside the padding.
  int pixels;

  SlabAxis() = default;
  SlabAxis(const ConvAxis& axis, int first, int count)
      : ConvAxis(axis),
        first_out(first),
        outs(count),
        windows((count - 1) * pool_stride + pool),
        first_pixel(first * pool_stride * stride - pad),
        pixels((windows - 1) * stride + span()) {}

  bool has_padding() const { return first_pixel < 0 || first_pixel + pixels > size; }
};

struct Slab {
  int64_t item;
  SlabAxis d, h, w;
  int words;

  bool has_padding() const { return d.has_padding() || h.has_padding() || w.has_padding(); }

  // The staged input is [d.pixels, h.pixels, w.pixels, words].
  int row_words() const { return w.pixels * words; }
  int plane_words() const { return h.pixels * row_words(); }
  int staged_words() const { return d.pixels * plane_words(); }

  // Results are [d.windows, h.windows, pitch], in rows of whole vectors.
  int pitch() const { return round_up(w.windows, kLanes); }
  int result_rows() const { return d.windows * h.windows; }
};

// Of each word of a window, from its first.
inline const int32_t* list_offsets(const Slab& slab, int depth) {
  thread_local Scratch<int32_t> scratch;
  int32_t* const offsets = scratch.reserve(depth);
  int32_t* next = offsets;
  for (int z = 0; z < slab.d.kernel; ++z) {
    for (int y = 0; y < slab.h.kernel; ++y) {
      for (int x = 0; x < slab.w.kernel; ++x) {
        const int tap = z * slab.d.dilation * slab.plane_words() +
                        y * slab.h.dilation * slab.row_words() + x * slab.w.dilation * slab.words;
        for (int word = 0; word < slab.words; ++word) *next++ = tap + word;
      }
    }
  }
  return offsets;
}

// Padding is staged as zero bits.
inline void stage_pixels(const BinaryConvProblem& problem, const Slab& slab, Word* staged) {
  const SlabAxis &d = slab.d, &h = slab.h, &w = slab.w;
  const Word* input = problem.input + slab.item * problem.item_words();
  if (slab.has_padding()) std::fill_n(staged, slab.staged_words(), 0);
  const auto inside = [](const SlabAxis& axis) {
    return std::pair(greater(axis.first_pixel, 0),
                     lesser(axis.first_pixel + axis.pixels, axis.size));
  };
  const auto [d_begin, d_end] = inside(d);
  const auto [h_begin, h_end] = inside(h);
  const auto [w_begin, w_end] = inside(w);
  if (w_begin >= w_end || h_begin >= h_end) return;

  const bool whole_rows = w.first_pixel == 0 && w.pixels == w.size;
  const int rows_at_once = whole_rows ? h_end - h_begin : 1;
  for (int z = d_begin; z < d_end; ++z) {
    for (int y = h_begin; y < h_end; y += rows_at_once) {
      std::copy_n(input + ((z * h.size + y) * w.size + w_begin) * slab.words,
                  rows_at_once * (w_end - w_begin) * slab.words,
                  staged + (z - d.first_pixel) * slab.plane_words() +
                      (y - h.first_pixel) * slab.row_words() +
                      (w_begin - w.first_pixel) * slab.words);
    }
  }
}

// Cuts each window's taps out of every grid row, a vector of windows at a time.
inline void slice_grid_rows(const GridUnfolding& grid, const Word* rows, int row_count,
                            int first_window, Words* slices) {
  const Ints start = (lane_numbers() + first_window) * grid.stride_w;
  const int first_word = start[0] / kWordBits;
  const int end_word = lesser(words_for(start[kLanes - 1] + grid.kernel_w), grid.row_words);
  for (int word = first_word; word < end_word; ++word) {
    const Ints shift = start - word * kWordBits;
    const Words right = (Words)clamped(shift, Ints{}, splat(31));
    const Words left = (Words)clamped(-shift, Ints{}, splat(31));
    const Words mask = (Words)((shift > -32) & (shift < 32)) & low_bits(grid.kernel_w);
    const Word* source = rows + word;
    const int step = grid.row_words;
    if (word == first_word) {
      for (int y = 0; y < row_count; ++y) slices[y] = (source[y * step] >> right) & mask;
    } else {
      for (int y = 0; y < row_count; ++y) slices[y] |= (source[y * step] >> right << left) & mask;
    }
  }
}

// Writes up to a vector past the staged words.
inline void stage_grid(const BinaryConvProblem& problem, const Slab& slab, Word* staged) {
  const GridUnfolding grid = problem.grid;
  const int height = slab.h.pixels, width = slab.w.pixels, vectors = ceil_div(width, kLanes);
  const int row_count = (height - 1) * grid.stride_h + grid.kernel_h;
  thread_local Scratch<Words> scratch;
  Words* slices = scratch.reserve(vectors * row_count);

  for (int z = 0; z < slab.d.pixels; ++z) {
    const int first_row =
        (slab.d.first_pixel + z) * grid.height + slab.h.first_pixel * grid.stride_h;
    const Word* rows =
        problem.input + slab.item * problem.item_words() + first_row * grid.row_words;
    for (int v = 0; v < vectors; ++v) {
      slice_grid_rows(grid, rows, row_count, slab.w.first_pixel + v * kLanes,
                      slices + v * row_count);
    }
    for (int y = 0; y < height; ++y, staged += width) {
      for (int v = 0; v < vectors; ++v) {
        const Words* window = slices + v * row_count + y * grid.stride_h;
        Words taps = window[grid.kernel_h - 1];
#pragma GCC unroll 4
        for (int k = grid.kernel_h - 2; k >= 0; --k) taps = taps << grid.kernel_w | window[k];
        store(staged + v * kLanes, taps);
      }
    }
  }
}

}  // namespace
}  // namespace edge3d
