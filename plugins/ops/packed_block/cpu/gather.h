// Live cells lie anywhere, so each one's window is copied out whole. Even rows fill the first half
// of the copy and odd rows the second, which lets any two be counted as a pair.
#pragma once

#include <numeric>

#include "ops/binary_conv/cpu/padding.h"
#include "ops/live_cells/chunks.h"

namespace edge3d {
namespace {

class GatheredWindows {
 public:
  GatheredWindows(const BinaryConvProblem& problem, const Chunk& chunk)
      : problem_(problem), input_(problem.input + chunk.item * problem.item_words()) {
    const int depth = problem.depth(), used = ceil_div(chunk.rows, 2) * depth, half = used + kLanes;
    thread_local Scratch<Word> staging;
    Word* words = staging.reserve(2 * size_t(half) + kLanes);
    thread_local Scratch<int32_t> scratch;
    int32_t* offsets = scratch.reserve(depth);
    std::iota(offsets, offsets + depth, 0);
    staged_ = {words, offsets, depth, 2 * half, half, used};

    plan_copies(chunk.rows);
    const Place last_tap = steps_[problem.taps() - 1];
    const int last_safe = int(problem.item_words()) - copies_[copy_count_ - 1].from - kLanes;
    for (int row = 0; row < chunk.rows; ++row) {
      windows_[row] = {row / 2 * depth + row % 2 * half, row};
      Word* window = words + windows_[row].input;
      const Place first = problem.first_pixel(chunk.cells[row]);
      const int start = problem.index_of(first) * problem.words;
      if (problem.is_inside(first) && problem.is_inside(first + last_tap) && start <= last_safe) {
        copy_vectors(input_ + start, window);
      } else {
        copy_taps(first, row, window);
      }
    }
  }

  const Staged& staged() const { return staged_; }
  const Window* windows() const { return windows_; }

  // Padding was copied as zero bits, which read as -1. `sums` has an entry for each row.
  void correct_padding(int block, BlockInts* sums) const {
    if (padded_count_ == 0 || problem_.pad_value == -1) return;
    thread_local Scratch<BlockInts> scratch;
    BlockInts* shortfalls = scratch.reserve(problem_.taps());
    for (int tap = 0; tap < problem_.taps(); ++tap) {
      shortfalls[tap] =
          shortfall_of_tap(problem_, problem_.block_weights(block) + tap * problem_.words * kBlock);
    }
    for (const auto [row, tap] : std::span(padded_, padded_count_)) {
      EDGE3D_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[row].vectors[v] += shortfalls[tap].vectors[v];
    }
  }

 private:
  // One vector, in words from a window's first.
  struct Copy {
    int from, to;
  };

  struct PaddedTap {
    int row, tap;
  };

  void plan_copies(int rows) {
    const int taps = problem_.taps(), words = problem_.words;
    thread_local Scratch<Place> steps;
    thread_local Scratch<Copy> copies;
    thread_local Scratch<PaddedTap> padded;
    steps_ = steps.reserve(taps);
    copies_ = copies.reserve(problem_.depth());
    padded_ = padded.reserve(size_t(rows) * taps);
    for (int tap = 0; tap < taps; ++tap) steps_[tap] = problem_.step_to(tap);
    const int adjacent = problem_.axes[2].dilation == 1 ? problem_.axes[2].kernel : 1;
    for (int tap = 0; tap < taps; tap += adjacent) {
      for (int word = 0; word < adjacent * words; word += kLanes)
        copies_[copy_count_++] = {problem_.index_of(steps_[tap]) * words + word,
                                  tap * words + word};
    }
  }

  // What a vector takes beyond its run of words, the next one overwrites.
  void copy_vectors(const Word* source, Word* window) const {
    for (const auto [from, to] : std::span(copies_, copy_count_))
      store(window + to, load(source + from));
  }

  void copy_taps(const Place& first, int row, Word* window) {
    const int words = problem_.words;
    for (int tap = 0; tap < problem_.taps(); ++tap, window += words) {
      if (const Place pixel = first + steps_[tap]; problem_.is_inside(pixel)) {
        std::copy_n(input_ + problem_.index_of(pixel) * words, words, window);
      } else {
        std::fill_n(window, words, 0);
        padded_[padded_count_++] = {row, tap};
      }
    }
  }

  const BinaryConvProblem& problem_;
  const Word* input_;
  Staged staged_;
  Window windows_[Chunk::kMaxRows];
  Place* steps_;  // To each tap.
  Copy* copies_;
  PaddedTap* padded_;
  int copy_count_ = 0;
  size_t padded_count_ = 0;
};

}  // namespace
}  // namespace edge3d
