// The inner loop: for a few windows at once, count the bits that differ from a block's weights.
#pragma once

#include "cpu/popcount.h"
#include "ops/binary_conv/cpu/repeats.h"

namespace edge3d {
namespace {

constexpr int kVectors = kBlock / kLanes;

// Windows that share each load of the weights: as many as leave their tallies in registers.
constexpr int kTile = kIsa == Isa::kAvx512 ? 6 : kIsa == Isa::kPortable ? 1 : 2;

// One integer for each output channel of a block.
struct BlockInts {
  Ints vectors[kVectors];

  EDGE3D_INLINE Ints at(int first_channel) const { return vectors[first_channel / kLanes]; }
};

struct Operands {
  const Word* staged;
  const int32_t* offsets;  // Of each word part, from a window's first word.
  const Word* weights;     // [parts, kBlock]
  int parts;
};

// Over parts [part, end), which must not overfill a tally.
template <int Tile>
EDGE3D_INLINE void add_mismatches(const Operands& operands, const Window* windows, int part,
                                  int end, BlockInts (&counts)[Tile]) {
  const Word* inputs[Tile];
  EDGE3D_UNROLL
  for (int i = 0; i < Tile; ++i) inputs[i] = operands.staged + windows[i].input;
  Words tallies[Tile][kVectors] = {};
  do {
    const int64_t offset = operands.offsets[part];
    EDGE3D_UNROLL
    for (int i = 0; i < Tile; ++i) {
      const Words input = splat(inputs[i][offset]);
      EDGE3D_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        tallies[i][v] += tally_of(input ^ load(operands.weights + part * kBlock + v * kLanes));
      }
    }
  } while (++part < end);
  EDGE3D_UNROLL
  for (int i = 0; i < Tile; ++i) {
    EDGE3D_UNROLL
    for (int v = 0; v < kVectors; ++v) counts[i].vectors[v] += total_of(tallies[i][v]);
  }
}

// Calls emit(window, mismatches) for each window.
template <int Tile = kTile, class Emit>
__attribute__((noinline)) void for_each_window(const Operands operands, const Window* windows,
                                               int count, const Emit emit) {
  const auto run = [&](auto fits_one_tally) __attribute__((always_inline)) {
    for (; count >= Tile; count -= Tile, windows += Tile) {
      BlockInts counts[Tile] = {};
      if (fits_one_tally) add_mismatches(operands, windows, 0, operands.parts, counts);
      for (int part = 0; !fits_one_tally && part < operands.parts; part += kPartsPerTally) {
        add_mismatches(operands, windows, part, lesser(part + kPartsPerTally, operands.parts),
                       counts);
      }
      EDGE3D_UNROLL
      for (int i = 0; i < Tile; ++i) emit(windows[i], counts[i]);
    }
  };
  !kTalliesFill || operands.parts <= kPartsPerTally ? run(std::true_type{})
                                                    : run(std::false_type{});
  if constexpr (Tile > 1) for_each_window<1>(operands, windows, count, emit);
}

}  // namespace
}  // namespace edge3d
