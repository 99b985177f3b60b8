// The kernel for 1-bit tensor cores: an implicit matrix product of windows and output channels.
//
// Only the AND form is one instruction on both Orin and Hopper. Over n counted bits,
//   sum = n - 2 popcount(a ^ w) = n - 2 popcount(a) - 2 popcount(w) + 4 popcount(a & w).
//
// A warp takes 16 pooled outputs and 32 channels. Its lanes form eight groups of four. A group
// holds rows `group` and `group + 8`, and fetches the weights of channel `group` in each tile of
// eight. A member holds words `member` and `member + 4` of every eight, and gets the sums of
// channels `2 * member` and the next in each tile.
#pragma once

#include "ops/binary_conv/cuda/windows.cuh"

namespace edge3d {
namespace {

constexpr int kMmaWarps = 4;
constexpr int kMmaRows = 16;
constexpr int kMmaWords = 8;
constexpr int kMmaTiles = kBlock / 8;
constexpr int kMaxMmaDepth = 2048;  // The taps are listed in shared memory.

using TileSums = int[kMmaTiles][4];

template <class Combine>
__device__ int group_reduce(int value, Combine combine) {
  value = combine(value, __shfl_xor_sync(kAllLanes, value, 1));
  return combine(value, __shfl_xor_sync(kAllLanes, value, 2));
}

class MmaWarp {
 public:
  __device__ MmaWarp(const BinaryConvProblem& problem, const Tap* taps, int block)
      : problem_(problem),
        taps_(taps),
        depth_(problem.depth()),
        member_(lane_index() % 4),
        weights_(problem.block_weights(block) + lane_index() / 4) {}

  // popcount(w) of each channel, which is the same for all windows that touch no padding.
  __device__ void count_weights(TileSums& ones) const {
    const Word all[4] = {~0u, ~0u, ~0u, ~0u};
    for (int start = 0; start < depth_; start += kMmaWords) {
      Word weights[kMmaTiles][2];
      load_weights(start, weights);
#pragma unroll
      for (int tile = 0; tile < kMmaTiles; ++tile) and_popcount_mma(all, weights[tile], ones[tile]);
    }
  }

  // Raises `best` to the two windows' sums.
  template <Input Kind>
  __device__ void pool_in(const Window (&windows)[2], const TileSums& weight_ones,
                          TileSums& best) const {
    TileSums both = {}, counted_ones = {};
    int row_terms[2] = {};
    for (int start = 0; start < depth_; start += kMmaWords) {
      Word bits[4], counted[4], weights[kMmaTiles][2];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int word = start + member_ + 4 * (i / 2);
        const Fetched fetched =
            word < depth_ ? fetch<Kind>(problem_, windows[i % 2], taps_[word]) : Fetched{};
        bits[i] = fetched.bits;
        counted[i] = fetched.counted;
        row_terms[i % 2] += __popc(fetched.counted) - 2 * __popc(fetched.bits);
      }
      load_weights(start, weights);
#pragma unroll
      for (int tile = 0; tile < kMmaTiles; ++tile) {
        and_popcount_mma(bits, weights[tile], both[tile]);
        if (Kind == Input::kPadded) and_popcount_mma(counted, weights[tile], counted_ones[tile]);
      }
    }

    const int products = Kind == Input::kPadded ? 0 : problem_.taps() * problem_.channels;
#pragma unroll
    for (int& term : row_terms)
      term = products + group_reduce(term, [](int a, int b) { return a + b; });
#pragma unroll
    for (int tile = 0; tile < kMmaTiles; ++tile) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int ones = Kind == Input::kPadded ? counted_ones[tile][i] : weight_ones[tile][i];
        best[tile][i] = greater(best[tile][i], row_terms[i / 2] - 2 * ones + 4 * both[tile][i]);
      }
    }
  }

  // Writes the group's first or second row, if it has an output.
  template <class Layer>
  __device__ void write(const Layer& layer, const TileSums& sums, int half, int row, int output,
                        int block) const {
    Word bits = 0;
#pragma unroll
    for (int i = 0; i < 2 * kMmaTiles; ++i) {
      const int bit = 8 * (i / 2) + 2 * member_ + i % 2, sum = sums[i / 2][2 * half + i % 2];
      if (output >= 0) bits |= Word{layer.finish(row, output, block * kBlock + bit, sum)} << bit;
    }
    bits = group_reduce(bits, [](int a, int b) { return a | b; });
    if (layer.bits && output >= 0 && member_ == 0) layer.write_bits(output, block, bits);
  }

 private:
  __device__ void load_weights(int start, Word (&weights)[kMmaTiles][2]) const {
#pragma unroll
    for (int i = 0; i < 2 * kMmaTiles; ++i) {
      const int word = start + member_ + 4 * (i % 2);
      weights[i / 2][i % 2] = word < depth_ ? weights_[word * kBlock + 8 * (i / 2)] : 0;
    }
  }

  const BinaryConvProblem& problem_;
  const Tap* taps_;
  int depth_;
  int member_;
  const Word* weights_;
};

template <Input Kind, class Layer>
__global__ void __launch_bounds__(kMmaWarps* kWarp) convolve_by_mma(const Layer problem) {
  Tap* taps = dynamic_shared<Tap>();
  for (int i = threadIdx.x; i < problem.depth(); i += blockDim.x) taps[i] = Tap::of(problem, i);
  __syncthreads();

  const int all_rows = problem.batch * problem.outputs(),
            block = int(warp_in_grid() % problem.blocks());
  const int first_row = int(warp_in_grid() / problem.blocks()) * kMmaRows;
  const int rows[2] = {first_row + lane_index() / 4, first_row + lane_index() / 4 + 8};
  const auto output_of = [&](int row) { return row < all_rows ? problem.output_of(row) : -1; };
  const int outputs[2] = {output_of(rows[0]), output_of(rows[1])};
  if (!__ballot_sync(kAllLanes, outputs[0] >= 0 || outputs[1] >= 0)) return;
  // A row without an output computes the first of all, and is not written.
  const Window first[2] = {Window::of(problem, greater(outputs[0], 0)),
                           Window::of(problem, greater(outputs[1], 0))};

  const MmaWarp warp(problem, taps, block);
  TileSums weight_ones = {}, best;
  if (Kind != Input::kPadded) warp.count_weights(weight_ones);
#pragma unroll
  for (int i = 0; i < 4 * kMmaTiles; ++i) best[i / 4][i % 4] = INT32_MIN;
  for (int i = 0; i < problem.pool_volume(); ++i) {
    const Place step = pool_step(problem, i);
    warp.pool_in<Kind>({first[0].moved(step), first[1].moved(step)}, weight_ones, best);
  }
#pragma unroll
  for (int half = 0; half < 2; ++half)
    warp.write(problem, best, half, rows[half], outputs[half], block);
}

}  // namespace
}  // namespace edge3d
