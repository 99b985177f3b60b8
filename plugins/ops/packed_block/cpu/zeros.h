// A sign of 0 was counted as +1. Zeros are rare, so each is taken out of the sums afterwards.
#pragma once

#include "ops/binary_conv/cpu/padding.h"
#include "ops/live_cells/chunks.h"
#include "ops/packed_block/packed_block.h"

namespace edge3d {
namespace {

inline bool has_zeros(const Word* first, const Word* second, int64_t words) {
  Word both = 0;
  for (int64_t i = 0; i < words; ++i) both |= first[i] & second[i];
  return both;
}

class ChunkZeros {
 public:
  ChunkZeros(const PackedBlockProblem& problem, const Chunk& chunk) : problem_(problem) {
    if (!problem.second_input) return;
    const Word *first = problem.input + chunk.item * problem.item_words(),
               *second = problem.second_input + chunk.item * problem.item_words();
    const auto word_at = [&](const Place& pixel) {
      const int64_t index =
          (int64_t(pixel.d) * problem.axes[1].size + pixel.h) * problem.axes[2].size + pixel.w;
      return clamped<int64_t>(index * problem.words, 0, problem.item_words());
    };
    // Every window lies between these two.
    int64_t start = problem.item_words(), end = 0;
    const Place past_last_tap = problem.step_to(problem.taps() - 1) + Place{0, 0, 1};
    for (const int cell : std::span(chunk.cells, chunk.rows)) {
      const Place pixel = problem.first_pixel(cell);
      start = lesser(start, word_at(pixel)), end = greater(end, word_at(pixel + past_last_tap));
    }
    if (!has_zeros(first + start, second + start, end - start)) return;

    thread_local Scratch<Zeros> scratch;
    found_ = scratch.reserve(size_t(chunk.rows) * problem.depth());
    for (int tap = 0; tap < problem.taps(); ++tap) {
      const Place step = problem.step_to(tap);
      for (int row = 0; row < chunk.rows; ++row) {
        const Place pixel = problem.first_pixel(chunk.cells[row]) + step;
        if (!problem.is_inside(pixel)) continue;
        for (int64_t word = 0, at = word_at(pixel); word < problem.words; ++word, ++at) {
          if (const Word zeros = first[at] & second[at])
            found_[count_++] = {row, int(tap * problem.words + word), zeros};
        }
      }
    }
  }

  // `sums` has an entry for each row.
  void correct(int block, BlockInts* sums) const {
    for (const auto [row, word, zeros] : std::span(found_, count_)) {
      const Word* weights = problem_.block_weights(block) + word * kBlock;
      for (Word left = zeros; left; left &= left - 1) {
        EDGE3D_UNROLL
        for (int v = 0; v < kVectors; ++v)
          sums[row].vectors[v] -=
              2 * (Ints)(load(weights + v * kLanes) >> __builtin_ctz(left) & 1) - 1;
      }
    }
  }

 private:
  struct Zeros {
    int row, word;  // Of that row's window.
    Word bits;
  };

  const PackedBlockProblem& problem_;
  Zeros* found_ = nullptr;
  size_t count_ = 0;
};

}  // namespace
}  // namespace edge3d
