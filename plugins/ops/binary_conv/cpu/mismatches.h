// The inner loop: for a few windows at once, count the bits that differ from a block's weights.
#pragma once

#include "cpu/popcount.h"
#include "ops/binary_conv/binary_conv.h"

namespace edge3d {
namespace {

constexpr int kVectors = kBlock / kLanes;

// Windows that share each load of the weights: as many as leave their tallies in registers.
constexpr int kTile = kIsa == Isa::kAvx512 ? 6 : kIsa == Isa::kNeon ? 2 : 1;

// One integer for each output channel of a block.
struct BlockInts {
  Ints vectors[kVectors];

  EDGE3D_INLINE Ints at(int first_channel) const { return vectors[first_channel / kLanes]; }
};

// Roughly, on a fast processor.
inline double nanoseconds_per_window(const BinaryConvProblem& problem) {
  return 0.5 * (problem.depth() + 4) * problem.blocks();
}

struct Window {
  int32_t input;   // Of its first word in the staged input.
  int32_t result;  // For the caller: where its result goes.
};

// A task's copy of the input, from which it counts windows.
struct Staged {
  const Word* words;
  const int32_t* offsets;  // Of each word of a window, from its first.
  int depth;               // Words in a window.
  int count;               // Words in all. A vector more can be read.
  // Two windows can be counted at once if the second lies `pair_step` words after the first. The
  // first, or a window on its own, lies within `leading` words.
  int pair_step, leading;
};

// XOR, popcount and add, which suits any layer.
class SingleWindows {
 public:
  explicit SingleWindows(const Staged& staged)
      : staged_(staged.words), offsets_(staged.offsets), depth_(staged.depth) {}

  // [depth, kBlock]
  void set_weights(const Word* weights) { weights_ = weights; }

  // Calls emit(window, mismatches) for each window, in order.
  template <int Tile = kTile, class Emit>
  __attribute__((noinline)) void for_each(const Window* windows, int count, const Emit emit) const {
    const SingleWindows self = *this;  // Which no store can alias.
    const auto run = [&](auto fits_one_tally) __attribute__((always_inline)) {
      for (; count >= Tile; count -= Tile, windows += Tile) {
        BlockInts counts[Tile] = {};
        if (fits_one_tally) self.add_mismatches(windows, 0, self.depth_, counts);
        for (int word = 0; !fits_one_tally && word < self.depth_; word += kWordsPerTally)
          self.add_mismatches(windows, word, lesser(word + kWordsPerTally, self.depth_), counts);
        EDGE3D_UNROLL
        for (int i = 0; i < Tile; ++i) emit(windows[i], counts[i]);
      }
    };
    !kTalliesFill || depth_ <= kWordsPerTally ? run(std::true_type{}) : run(std::false_type{});
    if constexpr (Tile > 1) for_each<1>(windows, count, emit);
  }

 private:
  // Over words [word, end), which must not overfill a tally.
  template <int Tile>
  EDGE3D_INLINE void add_mismatches(const Window* windows, int word, int end,
                                    BlockInts (&counts)[Tile]) const {
    const Word* inputs[Tile];
    EDGE3D_UNROLL
    for (int i = 0; i < Tile; ++i) inputs[i] = staged_ + windows[i].input;
    Words tallies[Tile][kVectors] = {};
    do {
      const int64_t offset = offsets_[word];
      EDGE3D_UNROLL
      for (int i = 0; i < Tile; ++i) {
        const Words input = splat(inputs[i][offset]);
        EDGE3D_UNROLL
        for (int v = 0; v < kVectors; ++v)
          tallies[i][v] += tally_of(input ^ load(weights_ + word * kBlock + v * kLanes));
      }
    } while (++word < end);
    EDGE3D_UNROLL
    for (int i = 0; i < Tile; ++i) {
      EDGE3D_UNROLL
      for (int v = 0; v < kVectors; ++v) counts[i].vectors[v] += total_of(tallies[i][v]);
    }
  }

  const Word* staged_;
  const int32_t* offsets_;
  int depth_;
  const Word* weights_ = nullptr;
};

}  // namespace
}  // namespace edge3d
