// The kernel for a few rows and for chips without 1-bit tensor cores. A lane is an output
// channel. Each lane fetches one of 32 input words, and the warp then passes them round.
#pragma once

#include "ops/binary_conv/cuda/windows.cuh"

namespace edge3d {
namespace {

constexpr int kPopcountWarps = 8;

// The share of a window's dot product that lies in every `step`th group of 32 words.
template <Input Kind, class Job>
__device__ int partial_sum(const Job& job, const Window& window, int block, int first, int step) {
  constexpr int kBatch = 8;
  const int pad_value = job.layer.pad_value;
  int sum = Kind != Input::kPadded && first == 0 ? job.products : 0;
  for (int start = first * kWarp; start < job.depth; start += step * kWarp) {
    const int count = job.depth - start;
    const Word* own = job.layer.block_weights(block) + start * kBlock + lane_index();
    Word weights[kWarp], bits = 0, counted = 0;
#pragma unroll
    for (int i = 0; i < kWarp; ++i) weights[i] = i < count ? own[i * kBlock] : 0;
    if (lane_index() < count) {
      const Tap tap = job.tap(start + lane_index());
      const bool is_padding =
          Kind == Input::kPadded && !job.layer.is_inside(window.first + tap.pixel);
      counted = is_padding && !pad_value ? 0 : tap.used;
      bits = !is_padding     ? job.template fetch<Kind>(window, tap.offset)
             : pad_value > 0 ? tap.used
                             : 0;
    }
#pragma unroll
    for (int i = 0; i < kWarp; ++i) {
      if (i % kBatch == 0 && i >= count) break;
      const Word differing = __shfl_sync(kAllLanes, bits, i) ^ weights[i];
      if (Kind == Input::kPadded) {
        const Word mask = __shfl_sync(kAllLanes, counted, i);
        sum += __popc(mask) - 2 * __popc(differing & mask);
      } else {
        sum -= 2 * __popc(differing);
      }
    }
  }
  return sum;
}

template <class Layer>
struct PopcountJob : ConvJob<Layer> {
  // Whether a whole block works on one row: its warps take the pool's windows in turn, or else
  // parts of the one window. That shortens a small layer, which cannot fill the chip.
  bool shares_rows;
};

template <Input Kind, class Layer>
__global__ void __launch_bounds__(kPopcountWarps* kWarp, 2)
    convolve_by_popcount(const PopcountJob<Layer> job) {
  __shared__ typename Layer::Constants constants;
  __shared__ int sums[kPopcountWarps][kWarp];
  const Layer& layer = job.layer;
  const Share share = job.share();
  layer.prepare(constants, share, job.parts);
  __syncthreads();

  const bool shares = job.shares_rows, pooled = job.pool_volume > 1;
  const int first = shares ? warp_index() : 0, step = shares ? kPopcountWarps : 1;
  const int rows_per_block = shares ? 1 : kPopcountWarps;
  for (int row = share.part * rows_per_block + (shares ? 0 : warp_index()); row < layer.list_rows();
       row += job.parts * rows_per_block) {
    const int output = layer.output_of(share.list, row);
    if (output < 0) return;
    const auto start = layer.template start<1>(share, output, lane_index());
    Run<int, 1> sum{{INT32_MIN}};
    for (int i = pooled ? first : 0; i < job.pool_volume; i += step) {
      sum[0] = greater(sum[0], partial_sum<Kind>(job, job.window(output, i), share.block,
                                                 pooled ? 0 : first, pooled ? 1 : step));
    }
    if (shares) {
      sums[warp_index()][lane_index()] = sum[0];
      __syncthreads();
      for (int warp = 1; warp < kPopcountWarps; ++warp) {
        const int other = sums[warp][lane_index()];
        sum[0] = pooled ? greater(sum[0], other) : sum[0] + other;
      }
      __syncthreads();
      if (warp_index() > 0) continue;
    }
    const Word bit = layer.finish(constants, share, row, output, lane_index(), start, sum);
    const Word bits = __ballot_sync(kAllLanes, bit != 0);
    if (layer.bits && lane_index() == 0)
      layer.bits[int64_t(output) * layer.blocks() + share.block] = bits ^ layer.flips_in(constants);
  }
}

}  // namespace
}  // namespace edge3d
