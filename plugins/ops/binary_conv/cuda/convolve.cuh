// Chooses a kernel for a layer. Both take any BinaryConvProblem that says what becomes of its sums.
// A lane has N adjacent channels, from `channel` of its block's 32.
//   lists(), list_rows()
//   output_of(list, row)           the output that a row computes, counted through the batch, or -1
//   prepare(constants, share, parts)   fills the block's Constants, in shared memory
//   start<N>(share, output, channel)   loads what `finish` needs, to arrive while the sums are made
//   finish(constants, share, row, output, channel, start, sums)
//                                  writes the values, if there are any, and returns the bits
//   flips_in(constants)            the bits to invert after the pool
#pragma once

#include "core/variant.h"
#include "ops/binary_conv/cuda/popcount.cuh"
#include "ops/binary_conv/cuda/tensor_cores.cuh"

namespace edge3d {
namespace {

template <Input Kind, class Layer>
void convolve(const Layer& layer, const CudaLaunch& launch) {
  const int64_t outputs = int64_t(layer.batch) * layer.outputs();
  require(outputs <= 1 << 30, "the batch is too large for one launch");
  const int64_t words = outputs * layer.blocks(), multiprocessors = multiprocessor_count();
  ConvJob<Layer> job(layer);

  if (use_large_variant(outputs * job.pool_volume >= 2 * kMmaRows) && job.depth <= kMaxMmaDepth &&
      (Kind != Input::kPadded || kernel_places(layer) < kWordBits) &&
      TileWeights::is_aligned(layer.weights) && has_binary_mma(convolve_by_mma<Kind, Layer>)) {
    // Where there are too few outputs to fill the chip, the rows of a tile share out each pool.
    while (2 << job.spread_log <= lesser(2 * job.pool_volume - 1, +kMmaRows) &&
           (words << job.spread_log) < 8 * multiprocessors * kMmaRows) {
      ++job.spread_log;
    }
    const int64_t blocks =
        job.share_out(kMmaWarps * kMmaRows >> job.spread_log, 4 * multiprocessors);
    return launch_kernel(convolve_by_mma<Kind, Layer>,
                         {blocks, kMmaWarps * kWarp, listed_taps(job.depth) * sizeof(ListedTap)},
                         launch, job);
  }
  const bool shares_rows =
      (job.pool_volume > 1 || job.depth > kWarp) && words < 16 * multiprocessors;
  const int64_t blocks = job.share_out(shares_rows ? 1 : kPopcountWarps, 16 * multiprocessors);
  launch_kernel(convolve_by_popcount<Kind, Layer>, {blocks, kPopcountWarps * kWarp}, launch,
                PopcountJob<Layer>{job, shares_rows});
}

}  // namespace
}  // namespace edge3d
