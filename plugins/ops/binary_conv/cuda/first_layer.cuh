// A voxel network's first layer, from a grid to bits, on tensor cores. Its windows are so shallow
// that the general kernel would spend nearly all its time finding them.
//
// A warp takes 16 columns of outputs along the first axis. It unfolds their planes once, and then
// walks up the columns with its weights and thresholds in registers.
#pragma once

#include "ops/binary_conv/cuda/tensor_cores.cuh"

namespace edge3d {
namespace {

constexpr int kMaxPlanes = 32;  // That a warp unfolds.

struct FirstLayerJob : BinaryConvProblem {
  int run;  // Outputs of each column that one warp makes.
  int64_t warps;
  Divisor by_blocks, by_tiles, by_runs, by_width;

  static bool suits(const BinaryConvProblem& problem) {
    for (const ConvAxis& axis : problem.axes) {
      if (axis.pool * axis.pool_stride > 1) return false;
    }
    return problem.grid.height && problem.bits && problem.depth() <= kMmaWords &&
           problem.axes[0].span() <= kMaxPlanes && TileWeights::is_aligned(problem.weights);
  }

  // Runs are as long as they can be while there are `wanted_warps`.
  static FirstLayerJob of(const BinaryConvProblem& problem, int wanted_warps) {
    const ConvAxis& up = problem.axes[0];
    const int tiles = ceil_div(problem.axes[1].out * problem.axes[2].out, kMmaRows);
    const int64_t columns = int64_t(problem.batch) * tiles * problem.blocks();
    const int64_t wanted_runs = ceil_div<int64_t>(wanted_warps, columns);
    const int run = lesser(ceil_div(up.out, wanted_runs), (kMaxPlanes - up.span()) / up.stride + 1);
    const int runs = ceil_div(up.out, run);
    require(columns * runs <= 1 << 30, "the batch is too large for one launch");
    return {problem,
            run,
            columns * runs,
            Divisor(problem.blocks()),
            Divisor(tiles),
            Divisor(runs),
            Divisor(problem.axes[2].out)};
  }
};

// A warp's shared memory. Rows `group` and `group + 8` are adjacent columns, so one load fetches
// both.
using Planes = Run<Word, 2>[kMaxPlanes][kMmaRows / 2];

// The share of one of the job's warps, which are numbered item by item.
__device__ inline void convolve_columns(const FirstLayerJob& job, int warp, Planes& planes) {
  const ConvAxis& up = job.axes[0];
  const int columns = job.axes[1].out * job.axes[2].out;
  const int block = job.by_blocks.remainder(warp), all_tiles = job.by_blocks.quotient(warp);
  const int first_column = job.by_tiles.remainder(all_tiles) * kMmaRows;
  const int all_runs = job.by_tiles.quotient(all_tiles), item = job.by_runs.quotient(all_runs);
  const int first_out = job.by_runs.remainder(all_runs) * job.run;
  const int outs = lesser(job.run, up.out - first_out), member = mma_member();

  const bool has_low = member < up.kernel, has_high = member + 4 < up.kernel;
  const Word* own = own_weights(job, block);
  const TileWeights weights[2] = {load_weights(own, has_low),
                                  load_weights(own + 4 * kBlock, has_high)};
  const int channel = kLaneChannels * member, products = up.kernel * job.channels;
  const auto thresholds =
      Run<int, kLaneChannels>::load(job.thresholds + block * kBlock + channel, kLaneChannels);
  const Word flips = job.flips[block] >> channel, used = held(job.block_mask(block) >> channel);

  const int slot = lane_index() % kMmaRows, column = lesser(first_column + slot, columns - 1);
  const int h = job.by_width.quotient(column), w = job.by_width.remainder(column);
  const Word* corner = held_global(job.input + item * job.item_words() +
                                   grid_offset(job.grid, {first_out * up.stride, h, w}));
  const int plane_words = job.grid.height * job.grid.row_words;
#pragma unroll 1
  for (int d = lane_index() / kMmaRows; d < (outs - 1) * up.stride + up.span(); d += 2)
    planes[d][slot / 2][slot % 2] = unfold(job.grid, corner + d * plane_words, w);
  __syncwarp();

  // Counting starts so far below zero that it stays there if the sum reaches its threshold.
  Mismatches start;
#pragma unroll
  for (int i = 0; i < kLaneChannels; ++i) {
    const int threshold = clamped(thresholds[i], -products, products + 1);
    start.at(0, i) = start.at(1, i) = ~((products - threshold) >> 1);
  }
  const int own_column = first_column + 2 * mma_group(), pixel_bytes = held(4 * job.blocks());
  const int columns_left = held(columns - own_column);
  uint8_t* bytes =
      held_global(reinterpret_cast<uint8_t*>(job.bits + block) + member +
                  (int64_t(item * up.out + first_out) * columns + own_column) * pixel_bytes);
  constexpr int kPlane = kMmaRows / 2;
  const Run<Word, 2>* taps =
      held_shared(&planes[0][0] + (has_low ? member * up.dilation * kPlane : 0) + mma_group());
  const int to_high = held(has_high ? 4 * up.dilation * kPlane : 0);
  const Word low_mask = held(-int{has_low}), high_mask = held(-int{has_high});
#pragma unroll 1
  for (int out = 0; out < outs;
       ++out, bytes += int64_t(columns) * pixel_bytes, taps += up.stride * kPlane) {
    const Run<Word, 2> low = taps[0], high = taps[to_high];
    Mismatches mismatches = start;
    mismatches.add({low[0] & low_mask, low[1] & low_mask, high[0] & high_mask, high[1] & high_mask},
                   weights);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      Word signs = 0;
#pragma unroll
      for (int i = kLaneChannels - 1; i >= 0; --i)
        signs = __funnelshift_l(mismatches.at(half, i), signs, 1);
      if (half < columns_left) bytes[half * pixel_bytes] = uint8_t((signs ^ flips) & used);
    }
  }
}

}  // namespace
}  // namespace edge3d
