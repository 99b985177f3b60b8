// The kernel for small batches and for chips without 1-bit tensor cores. A lane is an output
// channel. Each lane fetches one of 32 input words, and the warp then passes them round.
#pragma once

#include "ops/binary_conv/cuda/windows.cuh"

namespace edge3d {
namespace {

constexpr int kPopcountWarps = 8;

// The share of a window's dot product that lies in every `step`th group of 32 words.
template <Input Kind>
__device__ int partial_sum(const BinaryConvProblem& problem, const Window& window, int block,
                           int first, int step) {
  const int depth = problem.depth();
  const Word* weights = problem.block_weights(block) + lane_index();
  int sum = Kind != Input::kPadded && first == 0 ? problem.taps() * problem.channels : 0;
  for (int start = first * kWarp; start < depth; start += step * kWarp) {
    const int mine = start + lane_index(), count = lesser(+kWarp, depth - start);
    const Fetched fetched =
        mine < depth ? fetch<Kind>(problem, window, Tap::of(problem, mine)) : Fetched{};
#pragma unroll 8
    for (int i = 0; i < count; ++i) {
      const Word differing =
          __shfl_sync(kAllLanes, fetched.bits, i) ^ weights[(start + i) * kBlock];
      if (Kind == Input::kPadded) {
        const Word counted = __shfl_sync(kAllLanes, fetched.counted, i);
        sum += __popc(counted) - 2 * __popc(differing & counted);
      } else {
        sum -= 2 * __popc(differing);
      }
    }
  }
  return sum;
}

// With `Shared`, a whole block works on one output word: its warps take the pool's windows in
// turn, or else parts of the one window. That shortens a small layer, which cannot fill the chip.
template <Input Kind, bool Shared, class Layer>
__global__ void __launch_bounds__(kPopcountWarps* kWarp, 4)
    convolve_by_popcount(const Layer problem) {
  const int64_t word = Shared ? blockIdx.x : warp_in_grid();
  if (word >= int64_t(problem.batch) * problem.outputs() * problem.blocks()) return;
  const int row = int(word / problem.blocks()), block = int(word % problem.blocks());
  const int output = problem.output_of(row);
  if (output < 0) return;
  const int first = Shared ? warp_index() : 0, step = Shared ? kPopcountWarps : 1;
  const Window window = Window::of(problem, output);
  const bool pooled = problem.pool_volume() > 1;

  int sum = pooled ? INT32_MIN : partial_sum<Kind>(problem, window, block, first, step);
  for (int i = first; pooled && i < problem.pool_volume(); i += step) {
    sum =
        greater(sum, partial_sum<Kind>(problem, window.moved(pool_step(problem, i)), block, 0, 1));
  }
  if (Shared) {
    __shared__ int sums[kPopcountWarps][kWarp];
    sums[warp_index()][lane_index()] = sum;
    __syncthreads();
    if (warp_index() > 0) return;
    for (int warp = 1; warp < kPopcountWarps; ++warp) {
      const int other = sums[warp][lane_index()];
      sum = pooled ? greater(sum, other) : sum + other;
    }
  }

  const bool bit = problem.finish(row, output, block * kBlock + lane_index(), sum);
  if (!problem.bits) return;
  const Word bits = __ballot_sync(kAllLanes, bit);
  if (lane_index() == 0) problem.write_bits(output, block, bits);
}

}  // namespace
}  // namespace edge3d
