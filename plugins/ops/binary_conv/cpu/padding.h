// Padding is staged as zero bits, which read as -1. A tap that lies on padding of value p therefore
// lacks (1 + p) times the sum of its weights. The taps of a window that lie inside the input form a
// box, so a summed-area table over the taps gives the whole shortfall in eight look-ups.
#pragma once

#include "ops/binary_conv/cpu/slab.h"

namespace edge3d {
namespace {

// What one tap lacks when it lies on padding. Its `weights` are [words, kBlock].
inline BlockInts shortfall_of_tap(const BinaryConvProblem& problem, const Word* weights) {
  BlockInts shortfall;
  for (int v = 0; v < kVectors; ++v) {
    Ints ones{};
    for (int i = 0; i < problem.words; ++i)
      ones += popcount(load(weights + i * kBlock + v * kLanes));
    shortfall.vectors[v] = (2 * ones - problem.channels) * (1 + problem.pad_value);
  }
  return shortfall;
}

class PaddingCorrection {
 public:
  PaddingCorrection(const BinaryConvProblem& problem, const Slab& slab, int block)
      : pitch_(slab.pitch()), height_(slab.h.windows) {
    const int step_w = 1, step_h = slab.w.kernel + 1, step_d = step_h * (slab.h.kernel + 1);
    const int entries = step_d * (slab.d.kernel + 1);
    thread_local Scratch<BlockInts> table;
    table_ = table.reserve(entries);
    std::fill_n(table_, entries, BlockInts{});
    whole_ = entries - 1;

    const Word* weights = problem.block_weights(block);
    for (int z = 1; z <= slab.d.kernel; ++z) {
      for (int y = 1; y <= slab.h.kernel; ++y) {
        BlockInts row{};
        for (int x = 1; x <= slab.w.kernel; ++x, weights += slab.words * kBlock) {
          BlockInts* entry = table_ + z * step_d + y * step_h + x;
          const BlockInts tap = shortfall_of_tap(problem, weights);
          for (int v = 0; v < kVectors; ++v) {
            row.vectors[v] += tap.vectors[v];
            entry->vectors[v] = row.vectors[v] + entry[-step_h].vectors[v] +
                                entry[-step_d].vectors[v] - entry[-step_d - step_h].vectors[v];
          }
        }
      }
    }

    thread_local Scratch<Taps> taps;
    d_ = taps.reserve(slab.d.windows + slab.h.windows + slab.w.windows);
    h_ = list_taps_inside(slab.d, step_d, d_);
    w_ = list_taps_inside(slab.h, step_h, h_);
    list_taps_inside(slab.w, step_w, w_);
  }

  // Windows must come in order: following the rows is cheaper than dividing.
  EDGE3D_INLINE void apply(const Window& window, BlockInts& sums) {
    for (; window.result >= row_start_ + pitch_; row_start_ += pitch_) {
      if (++y_ == height_) y_ = 0, ++z_;
    }
    const Taps d = d_[z_], h = h_[y_], w = w_[window.result - row_start_];
    if (d.begin + h.begin + w.begin == 0 && d.end + h.end + w.end == whole_) return;
    EDGE3D_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const auto line = [&](int at) {
        return table_[at + w.end].vectors[v] - table_[at + w.begin].vectors[v];
      };
      const auto face = [&](int at) { return line(at + h.end) - line(at + h.begin); };
      sums.vectors[v] += table_[whole_].vectors[v] - (face(d.end) - face(d.begin));
    }
  }

 private:
  // A range of taps on one axis, as offsets in the table.
  struct Taps {
    int begin, end;
  };

  static Taps* list_taps_inside(const SlabAxis& axis, int step, Taps* taps) {
    for (int window = 0; window < axis.windows; ++window) {
      const int start = axis.first_pixel + window * axis.stride;
      const auto taps_before = [&](int pixel) {
        return lesser(ceil_div(greater(pixel - start, 0), axis.dilation), axis.kernel);
      };
      *taps++ = {taps_before(0) * step, taps_before(axis.size) * step};
    }
    return taps;
  }

  int pitch_, height_, whole_;
  int z_ = 0, y_ = 0, row_start_ = 0;
  BlockInts* table_;
  Taps *d_, *h_, *w_;
};

}  // namespace
}  // namespace edge3d
