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
    return problem.bits && problem.depth() <= kMmaWords && problem.axes[0].span() <= kMaxPlanes &&
           TileWeights::is_aligned(problem.weights);
  }

  static FirstLayerJob of(const BinaryConvProblem& problem) {
    const ConvAxis& up = problem.axes[0];
    const int tiles = ceil_div(problem.axes[1].out * problem.axes[2].out, kMmaRows);
    const int64_t columns = int64_t(problem.batch) * tiles * problem.blocks();
    const int64_t wanted_runs = ceil_div<int64_t>(8 * multiprocessor_count(), columns);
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

__global__ void __launch_bounds__(kMmaWarps* kWarp) convolve_grid(const FirstLayerJob job) {
  // Rows `group` and `group + 8` are adjacent columns, so one load fetches both.
  __shared__ Run<Word, 2> all_planes[kMmaWarps][kMaxPlanes][kMmaRows / 2];
  if (warp_in_grid() >= job.warps) return;
  const ConvAxis& up = job.axes[0];
  const int columns = job.axes[1].out * job.axes[2].out, warp = int(warp_in_grid());
  const int block = job.by_blocks.remainder(warp), all_tiles = job.by_blocks.quotient(warp);
  const int first_column = job.by_tiles.remainder(all_tiles) * kMmaRows;
  const int all_runs = job.by_tiles.quotient(all_tiles), item = job.by_runs.quotient(all_runs);
  const int first_out = job.by_runs.remainder(all_runs) * job.run;
  const int outs = lesser(job.run, up.out - first_out), member = mma_member();

  const TileWeights weights[2] = {load_weights(job.block_weights(block), member, up.kernel),
                                  load_weights(job.block_weights(block), member + 4, up.kernel)};
  const int channel = kLaneChannels * member, products = up.kernel * job.channels;
  const auto thresholds =
      Run<int, kLaneChannels>::load(job.thresholds + block * kBlock + channel, kLaneChannels);
  const Word flips = job.flips[block] >> channel, used = job.block_mask(block) >> channel;

  auto& planes = all_planes[warp_index()];
  const int slot = lane_index() % kMmaRows, column = lesser(first_column + slot, columns - 1);
  const int h = job.by_width.quotient(column), w = job.by_width.remainder(column);
  const Word* grid = job.input + item * job.item_words();
#pragma unroll 1
  for (int d = lane_index() / kMmaRows; d < (outs - 1) * up.stride + up.span(); d += 2)
    planes[d][slot / 2][slot % 2] = unfold(job.grid, grid, {first_out * up.stride + d, h, w});
  __syncwarp();

  // Counting starts so far below zero that it stays there if the sum reaches its threshold.
  Mismatches start;
#pragma unroll
  for (int i = 0; i < kLaneChannels; ++i) {
    const int threshold = clamped(thresholds[i], -products, products + 1);
    start.at(0, i) = start.at(1, i) = ~((products - threshold) >> 1);
  }
  const int own_column = first_column + 2 * mma_group(), pixel_bytes = 4 * job.blocks();
  uint8_t* bytes = reinterpret_cast<uint8_t*>(job.bits + block) + member +
                   (int64_t(item * up.out + first_out) * columns + own_column) * pixel_bytes;
#pragma unroll 1
  for (int out = 0; out < outs; ++out, bytes += int64_t(columns) * pixel_bytes) {
    const auto tap = [&](int word) {
      return word < up.kernel ? planes[out * up.stride + word * up.dilation][mma_group()]
                              : Run<Word, 2>{};
    };
    const Run<Word, 2> low = tap(member), high = tap(member + 4);
    Mismatches mismatches = start;
    mismatches.add({low[0], low[1], high[0], high[1]}, weights);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      Word signs = 0;
#pragma unroll
      for (int i = kLaneChannels - 1; i >= 0; --i)
        signs = __funnelshift_l(mismatches.at(half, i), signs, 1);
      if (own_column + half < columns) bytes[half * pixel_bytes] = uint8_t((signs ^ flips) & used);
    }
  }
}

}  // namespace
}  // namespace edge3d
