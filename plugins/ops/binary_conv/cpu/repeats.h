// Empty space and flat surfaces fill a grid with windows that equal their neighbour's. Only the
// others are computed: about a quarter of VoxNet's first layer on ModelNet, and half of its second.
#pragma once

#include <bit>

#include "ops/binary_conv/cpu/slab.h"

namespace edge3d {
namespace {

class Repeats {
 public:
  // One bit for each word of a staged row, or each window of a result row.
  using RowBits = uint64_t;

  static bool suits(const Slab& slab) {
    return slab.row_words() <= 64 && slab.d.windows > 1 && slab.h.windows > 1;
  }

  // Reads up to a vector past the staged words.
  Repeats(const Slab& slab, const Word* staged) : slab_(slab) {
    thread_local Scratch<RowBits> scratch;
    const int rows = slab.result_rows();
    unlike_above_ = scratch.reserve(2 * rows + 2 * slab.d.pixels * slab.h.pixels);
    unlike_behind_ = unlike_above_ + rows;
    RowBits* work = unlike_behind_ + rows;
    find_changes(staged, 0, slab.h.stride, work, unlike_above_);
    find_changes(staged, slab.d.stride, 0, work, unlike_behind_);
  }

  // Lists the windows that must be computed, and returns their number.
  int list_novel(Window* windows) const {
    const int pitch = slab_.pitch(), depth = slab_.d.windows, height = slab_.h.windows;
    const int step_d = slab_.d.stride * slab_.plane_words(),
              step_h = slab_.h.stride * slab_.row_words();
    const int step_w = slab_.w.stride * slab_.words;
    const Window* first = windows;
    for (int z = 0, row = 0; z < depth; ++z) {
      for (int y = 0; y < height; ++y, ++row) {
        for (RowBits novel = unlike_above_[row] & unlike_behind_[row]; novel; novel &= novel - 1) {
          const int x = std::countr_zero(novel);
          *windows++ = {z * step_d + y * step_h + x * step_w, row * pitch + x};
        }
      }
    }
    return int(windows - first);
  }

  // Copies results to the windows that were not listed.
  void fill(Word* results) const {
    const int pitch = slab_.pitch(), height = slab_.h.windows, rows = slab_.result_rows();
    for (int row = 1; row < rows; ++row) {
      const RowBits unlike_above = unlike_above_[row], unlike_behind = unlike_behind_[row];
      Word* here = results + row * pitch;
      const Word* behind = row < height ? here : here - height * pitch;
      for (int x = 0; x < pitch; x += kLanes) {
        const Words other = from_bits(unlike_behind >> x) ? load(here + x) : load(behind + x);
        store(here + x, from_bits(unlike_above >> x) ? other : load(here - pitch + x));
      }
    }
  }

 private:
  // Marks the windows that differ from the one `back_d` planes and `back_h` rows before.
  void find_changes(const Word* staged, int back_d, int back_h, RowBits* work,
                    RowBits* unlike) const {
    const SlabAxis d = slab_.d, h = slab_.h;
    const int row_words = slab_.row_words(), rows = d.pixels * h.pixels;
    const int back = back_d * h.pixels + back_h;
    RowBits *changed = work, *any_row = work + rows;

    for (int row = back; row < rows; ++row) {
      const Word* here = staged + row * row_words;
      RowBits same = 0;
      for (int x = 0; x < row_words; x += kLanes) {
        same |= RowBits{to_bits(load(here + x) == load(here + x - back * row_words))} << x;
      }
      changed[row] = ~same;
    }
    // Rows with nothing before them have changed, and so have rows that face padding, which
    // counts differently from the zero bits that stand for it.
    for (int z = 0; z < d.pixels; ++z) {
      RowBits* plane = changed + z * h.pixels;
      std::fill_n(plane, starts_anew(d, z, back_d) ? h.pixels : back_h, ~RowBits{0});
      for (int y = back_h; h.has_padding() && y < h.pixels; ++y) {
        if (starts_anew(h, y, back_h)) plane[y] = ~RowBits{0};
      }
    }

    const int count = rows - (d.span() - 1) * h.pixels - (h.span() - 1);
    spread(changed, rows - (h.span() - 1), h.kernel, h.dilation, any_row);
    spread(any_row, count, d.kernel, d.dilation * h.pixels, changed);
    for (int z = 0; z < d.windows; ++z) {
      for (int y = 0; y < h.windows; ++y) {
        unlike[z * h.windows + y] = changed[z * d.stride * h.pixels + y * h.stride];
      }
    }
    words_to_windows(unlike, work);
  }

  static bool starts_anew(const SlabAxis& axis, int pixel, int back) {
    const auto is_padding = [&](int p) {
      return unsigned(axis.first_pixel + p) >= unsigned(axis.size);
    };
    return pixel < back || is_padding(pixel) != is_padding(pixel - back);
  }

  static void spread(const RowBits* __restrict source, int count, int taps, int step,
                     RowBits* __restrict target) {
    std::copy_n(source, count, target);
    for (int tap = 1; tap < taps; ++tap) {
      for (int i = 0; i < count; ++i) target[i] |= source[i + tap * step];
    }
  }

  void words_to_windows(RowBits* __restrict rows, RowBits* __restrict covered) const {
    const SlabAxis w = slab_.w;
    const int count = slab_.result_rows(), words = slab_.words, step = w.stride * words;
    std::fill_n(covered, count, 0);
    for (int tap = 0; tap < w.kernel; ++tap) {
      for (int word = 0; word < words; ++word) {
        const int shift = tap * w.dilation * words + word;
        for (int i = 0; i < count; ++i) covered[i] |= rows[i] >> shift;
      }
    }
    if (step == 1) {
      const RowBits all = ~RowBits{0} >> (64 - w.windows);
      for (int i = 0; i < count; ++i) rows[i] = covered[i] & all;
      return;
    }
    std::fill_n(rows, count, 0);
    for (int x = 0; x < w.windows; ++x) {
      for (int i = 0; i < count; ++i) rows[i] |= (covered[i] >> (x * step) & 1) << x;
    }
  }

  const Slab& slab_;
  RowBits* unlike_above_;
  RowBits* unlike_behind_;
};

inline int list_all_windows(const Slab& slab, Window* windows) {
  const int width = slab.w.windows, step = slab.w.stride * slab.words;
  for (int z = 0, row = 0; z < slab.d.windows; ++z) {
    for (int y = 0; y < slab.h.windows; ++y, ++row) {
      const int input =
          z * slab.d.stride * slab.plane_words() + y * slab.h.stride * slab.row_words();
      const int result = row * slab.pitch();
      for (int x = 0; x < width; ++x) windows[row * width + x] = {input + x * step, result + x};
    }
  }
  return slab.result_rows() * width;
}

}  // namespace
}  // namespace edge3d
