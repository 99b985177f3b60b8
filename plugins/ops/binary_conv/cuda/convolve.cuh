// Chooses a kernel for a layer. Both take any BinaryConvProblem that says what becomes of its sums:
//   output_of(row)                     the output that a row computes, or -1 for none. Both count
//                                      through the whole batch.
//   finish(row, output, channel, sum)  writes the value, if there is one, and returns the bit.
//   write_bits(output, block, bits)
#pragma once

#include "core/variant.h"
#include "ops/binary_conv/cuda/popcount.cuh"
#include "ops/binary_conv/cuda/tensor_cores.cuh"

namespace edge3d {
namespace {

template <Input Kind, class Layer>
void convolve(const Layer& problem, const CudaLaunch& launch) {
  const int64_t outputs = int64_t(problem.batch) * problem.outputs();
  require(outputs <= 1 << 30, "the batch is too large for one launch");
  const int64_t words = outputs * problem.blocks();
  const int64_t mma_warps = ceil_div(outputs, kMmaRows) * problem.blocks();
  const int64_t schedulers = 4 * multiprocessor_count();

  if (use_large_variant(mma_warps >= schedulers) && problem.depth() <= kMaxMmaDepth &&
      has_binary_mma(convolve_by_mma<Kind, Layer>)) {
    const Grid grid{ceil_div(mma_warps, kMmaWarps), kMmaWarps * kWarp,
                    problem.depth() * sizeof(Tap)};
    return launch_kernel(convolve_by_mma<Kind, Layer>, grid, launch, problem);
  }
  const int threads = kPopcountWarps * kWarp;
  const bool is_divisible = problem.pool_volume() > 1 || problem.depth() > kWarp;
  if (is_divisible && words < 4 * schedulers) {
    return launch_kernel(convolve_by_popcount<Kind, true, Layer>, {words, threads}, launch,
                         problem);
  }
  launch_kernel(convolve_by_popcount<Kind, false, Layer>,
                {ceil_div(words, kPopcountWarps), threads}, launch, problem);
}

}  // namespace
}  // namespace edge3d
