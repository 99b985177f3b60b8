// A binary convolution, all that follows it channel by channel, a shortcut, and the next sign.
//
// The real arithmetic is a list of steps, each rounded as the graph's own node would be. Values are
// channel-last. Given a live map, only its cells are computed.
#pragma once

#include "ops/live_cells/live_cells.h"

namespace edge3d {

// Numbered as in edge3d/ops/packed_block.py. Each takes an operand for each channel. A shortcut's
// is the value of its empty cells. A sign changes no value: it sets each bit where
// value * direction >= operand. A second sign does that for -value, in bits of its own.
enum class Step : int {
  kMultiply,
  kDivide,
  kAdd,
  kSlope,
  kAtLeast,
  kAtMost,
  kShortcut,
  kSign,
  kSecondSign
};

constexpr int kMaxSteps = 16;

// Calls use(f), where f(value, operand) takes floats or vectors. Choosing f once for many values
// keeps the choice out of the inner loop.
template <class Use>
EDGE3D_SHARED __attribute__((always_inline)) void with_function_of(Step step, const Use& use) {
  switch (step) {
    case Step::kMultiply:
      return use([](auto x, auto factor) { return x * factor; });
    case Step::kDivide:
      return use([](auto x, auto divisor) { return x / divisor; });
    case Step::kSlope:
      return use([](auto x, auto slope) { return x < 0.0f ? x * slope : x; });
    case Step::kAtLeast:
      return use([](auto x, auto low) { return greater(low, x); });
    case Step::kAtMost:
      return use([](auto x, auto high) { return lesser(high, x); });
    default:
      return use([](auto x, auto term) { return x + term; });
  }
}

// Either or both of `bits` and `values` are written. Values are rows that go with `live`.
struct PackedBlockProblem : BinaryConvProblem {
  int step_count;
  Step steps[kMaxSteps];
  const float* operands;  // [step_count, blocks, kBlock]

  LiveMap live;
  const float* shortcut;  // Rows that go with shortcut_live.
  LiveMap shortcut_live;

  const float* directions;  // [blocks, kBlock]
  const Word* empty_bits;   // [blocks]

  // For signs that can be 0, which only the CPU kernel takes. Such a one has its bit set both in
  // `input` and here.
  const Word* second_input;
  Word* second_bits;

  EDGE3D_SHARED const float* operands_of(int step) const {
    return operands + int64_t(step) * blocks() * kBlock;
  }

  // What `step` adds to a cell.
  EDGE3D_SHARED const float* shortcut_of(int step, int64_t item, int cell) const {
    const int row = shortcut_live.row_of(item, cell);
    return row < 0 ? operands_of(step) : shortcut + (item * live.cells + row) * out_channels;
  }
};

template <Isa>
void packed_block_cpu(const PackedBlockProblem& problem, const Threads& threads);

void packed_block_cuda(const PackedBlockProblem& problem, const CudaLaunch& launch);

}  // namespace edge3d
