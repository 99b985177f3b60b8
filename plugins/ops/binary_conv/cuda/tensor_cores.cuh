// The kernel for 1-bit tensor cores: an implicit matrix product of windows and output channels,
// which counts the bits that differ.
//
// A warp takes 16 rows and 32 channels. Its lanes form eight groups of four. A group holds rows
// `group` and `group + 8`, and a member holds words `member` and `member + 4` of every eight.
// Column c of tile t is channel 4c + t. One load then fetches a word's weights for all four tiles,
// and a member gets the sums of eight adjacent channels: a byte of the output.
#pragma once

#include "ops/binary_conv/cuda/windows.cuh"

namespace edge3d {
namespace {

constexpr int kMmaWarps = 4;
constexpr int kMmaRows = 16;
constexpr int kMmaWords = 8;
constexpr int kMmaTiles = 4;
constexpr int kLaneChannels = 8;
constexpr int kMaxMmaDepth = 2048;  // The taps are listed in shared memory.

using TileWeights = Run<Word, kMmaTiles>;

__device__ inline int mma_group() { return lane_index() / 4; }
__device__ inline int mma_member() { return lane_index() % 4; }

// Zero past the depth, as the windows' words are.
__device__ inline TileWeights load_weights(const Word* block_weights, int word, int depth) {
  return word < depth ? TileWeights::at(block_weights + word * kBlock + kMmaTiles * mma_group())
                      : TileWeights{};
}

struct Mismatches {
  int tiles[kMmaTiles][4];

  // Of the group's first or second row, and one of the member's channels.
  __device__ int& at(int half, int channel) {
    return tiles[channel % kMmaTiles][2 * half + channel / kMmaTiles];
  }

  __device__ void add(const Word (&bits)[4], const TileWeights (&weights)[2]) {
#pragma unroll
    for (int t = 0; t < kMmaTiles; ++t)
      mismatch_mma(bits, {weights[0][t], weights[1][t]}, tiles[t]);
  }
};

// Padding reads as `fill`. Returns whether this lane met any.
template <Input Kind, class Job>
__device__ bool count_mismatches(const Job& job, const Tap* taps, const Word* block_weights,
                                 const Window (&windows)[2], Word fill, Mismatches& mismatches) {
  // Steps whose loads are in flight together. Unfolding a grid is too long to repeat.
  constexpr int kSteps = Kind == Input::kGrid ? 1 : 3;
  bool met_padding = false;
#pragma unroll 1
  for (int start = 0; start < job.depth; start += kSteps * kMmaWords) {
    Word bits[kSteps][4] = {};
    TileWeights weights[kSteps][2];
#pragma unroll
    for (int i = 0; i < 2 * kSteps; ++i) {
      const int word = start + 4 * i + mma_member();
      const bool exists = word < job.depth;
      const Tap tap = taps[exists ? word : 0];
      weights[i / 2][i % 2] = load_weights(block_weights, word, job.depth);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        Word& fetched = bits[i / 2][2 * (i % 2) + half];
        const bool is_padding = job.template is_padding<Kind>(windows[half], tap);
        met_padding |= is_padding;
        if (exists & is_padding) fetched = fill & tap.used;
        if (exists & !is_padding) fetched = job.template fetch<Kind>(windows[half], tap);
      }
    }
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      if (step == 0 || start + step * kMmaWords < job.depth)
        mismatches.add(bits[step], weights[step]);
    }
  }
  return met_padding;
}

// Raises `sums` to those of two windows. With zeros for padding, a sum is the mean of those with -1
// and with +1, so only the tiles at the border pay for it.
template <Input Kind, class Job>
__device__ void pool_in(const Job& job, const Tap* taps, int block, const Window (&windows)[2],
                        Run<int, kLaneChannels> (&sums)[2]) {
  Mismatches mismatches{};
  int weight = 2;
#pragma unroll 1
  for (Word fill = job.layer.pad_value > 0 ? ~Word{0} : 0;; fill = ~Word{0}, weight = 1) {
    const bool met_padding = count_mismatches<Kind>(job, taps, job.layer.block_weights(block),
                                                    windows, fill, mismatches);
    if (Kind != Input::kPadded || fill || job.layer.pad_value || !warp_any(met_padding)) break;
  }
#pragma unroll
  for (int i = 0; i < 2 * kLaneChannels; ++i) {
    const int half = i / kLaneChannels, channel = i % kLaneChannels;
    sums[half][channel] =
        greater(sums[half][channel], job.products - weight * mismatches.at(half, channel));
  }
}

template <Input Kind, class Layer>
__global__ void __launch_bounds__(kMmaWarps* kWarp, 3) convolve_by_mma(const ConvJob<Layer> job) {
  __shared__ typename Layer::Constants constants;
  const Layer& layer = job.layer;
  const Share share = job.share();
  Tap* taps = dynamic_shared<Tap>();
  for (int i = threadIdx.x; i < job.depth; i += blockDim.x) taps[i] = job.tap(i);
  layer.prepare(constants, share, job.parts);
  __syncthreads();

  const int spread = 1 << job.spread_log, tile_rows = kMmaRows >> job.spread_log;
  const int channel = kLaneChannels * mma_member();
  const int slots[2] = {mma_group(), mma_group() + 8};
  for (int first = (share.part * kMmaWarps + warp_index()) * tile_rows; first < layer.list_rows();
       first += job.parts * kMmaWarps * tile_rows) {
    int rows[2], outputs[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      rows[half] = first + (slots[half] >> job.spread_log);
      outputs[half] = rows[half] < layer.list_rows() ? layer.output_of(share.list, rows[half]) : -1;
    }
    if (!warp_any(outputs[0] >= 0)) return;
    const decltype(layer.template start<kLaneChannels>(share, 0, 0)) starts[2] = {
        layer.template start<kLaneChannels>(share, outputs[0], channel),
        layer.template start<kLaneChannels>(share, outputs[1], channel)};

    Run<int, kLaneChannels> sums[2];
#pragma unroll
    for (int i = 0; i < kLaneChannels; ++i) sums[0][i] = sums[1][i] = INT32_MIN;
    for (int i = 0; i < job.pool_volume; i += spread) {
      // A row without an output computes the first of all, and is not written.
      const auto window = [&](int half) {
        const int in_pool = lesser(i + (slots[half] & (spread - 1)), job.pool_volume - 1);
        return job.window(greater(outputs[half], 0), in_pool);
      };
      pool_in<Kind>(job, taps, share.block, {window(0), window(1)}, sums);
    }

    Word bytes = 0;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      if (outputs[half] < 0) continue;
      bytes |= layer.finish(constants, share, rows[half], outputs[half], channel, starts[half],
                            sums[half])
               << 8 * half;
    }
    if (!layer.bits) continue;
    for (int step = 1; step < lesser(spread, 8); step *= 2)
      bytes |= __shfl_xor_sync(kAllLanes, bytes, 4 * step);
    if (spread == kMmaRows) bytes |= bytes >> 8;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      if (outputs[half] < 0 || (slots[half] & (spread - 1))) continue;
      Word* word = layer.bits + int64_t(outputs[half]) * layer.blocks() + share.block;
      reinterpret_cast<uint8_t*>(word)[mma_member()] =
          uint8_t(bytes >> 8 * half ^ layer.flips_in(constants) >> channel);
    }
  }
}

}  // namespace
}  // namespace edge3d
