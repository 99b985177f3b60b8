#include <algorithm>

#include "cpu/simd.h"
#include "native/ops/dense/dense.h"

namespace edge3d {
namespace {

constexpr int kPanel = DenseProblem::kPanel, kVectors = kPanel / kLanes;
// The rows whose sums stay in registers, and those that one task takes.
constexpr int kTile = kIsa == Isa::kAvx512 ? 8 : kIsa == Isa::kPortable ? 3 : 6;
constexpr int kTaskRows = 2 * kTile;

// One panel of outputs for a tile of rows.
EDGE3D_INLINE void multiply_tile(const DenseProblem& problem, const float* weights, int column,
                                 const int64_t* rows) {
  Floats sums[kTile][kVectors];
  const float* inputs[kTile];
  EDGE3D_UNROLL
  for (int r = 0; r < kTile; ++r) {
    inputs[r] = problem.input + rows[r] * problem.channels;
    EDGE3D_UNROLL
    for (int v = 0; v < kVectors; ++v) sums[r][v] = load(problem.bias + column + v * kLanes);
  }
  for (int64_t c = 0; c < problem.channels; ++c) {
    EDGE3D_UNROLL
    for (int r = 0; r < kTile; ++r) {
      const Floats value = splat(inputs[r][c]);
      EDGE3D_UNROLL
      for (int v = 0; v < kVectors; ++v)
        sums[r][v] = multiply_add(value, load(weights + c * kPanel + v * kLanes), sums[r][v]);
    }
  }
  const int width = problem.out_channels - column;
  float narrow[kTile][kPanel];
  EDGE3D_UNROLL
  for (int r = 0; r < kTile; ++r) {
    float* target =
        width < kPanel ? narrow[r] : problem.output + rows[r] * problem.out_channels + column;
    EDGE3D_UNROLL
    for (int v = 0; v < kVectors; ++v)
      store(target + v * kLanes, greater(splat(problem.floor), sums[r][v]));
  }
  for (int r = 0; width < kPanel && r < kTile; ++r)
    std::copy_n(narrow[r], width, problem.output + rows[r] * problem.out_channels + column);
}

// Unused places of a fixed capacity give runs of equal rows, and only the first is computed.
void multiply_rows(const DenseProblem problem, const float* weights, int64_t begin, int64_t end) {
  const int64_t channels = problem.channels, width = problem.out_channels;
  int64_t novel[kTaskRows + kTile];
  int count = 0;
  for (int64_t row = begin; row < end; ++row) {
    const float* input = problem.input + row * channels;
    if (row == begin || bits_of(*input) != bits_of(input[-channels]) ||
        std::memcmp(input, input - channels, channels * sizeof(float)))
      novel[count++] = row;
  }
  std::fill_n(novel + count, kTile, novel[count - 1]);
  for (int column = 0; column < width; column += kPanel) {
    for (int first = 0; first < count; first += kTile)
      multiply_tile(problem, weights + column * channels, column, novel + first);
  }
  for (int64_t row = begin, next = 0; row < end; ++row) {
    if (row == novel[next]) {
      ++next;
    } else {
      std::copy_n(problem.output + (row - 1) * width, width, problem.output + row * width);
    }
  }
}

}  // namespace

template <>
void dense_cpu<kIsa>(const DenseProblem& problem, const Threads& threads) {
  const int64_t parts = ceil_div(problem.rows, kTaskRows);
  const int64_t weights = round_up<int64_t>(problem.out_channels, kPanel) * problem.channels;
  threads.for_each(problem.groups * parts, kTaskRows * (10 + 0.03 * weights), [&](int64_t task) {
    const int64_t group = task / parts, first = task % parts * kTaskRows;
    multiply_rows(problem, problem.weights + group * weights, group * problem.rows + first,
                  group * problem.rows + lesser(first + kTaskRows, problem.rows));
  });
}

}  // namespace edge3d
