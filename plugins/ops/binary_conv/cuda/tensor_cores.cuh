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

// The group's weights for the member's first word.
__device__ inline const Word* own_weights(const BinaryConvProblem& layer, int block) {
  return held_global(layer.block_weights(block) + mma_member() * kBlock + kMmaTiles * mma_group());
}

// Past the depth they are zero, as the windows' words are.
__device__ inline TileWeights load_weights(const Word* weights, bool exists) {
  return exists ? TileWeights::at(weights) : TileWeights{};
}

// Padding is found with a bit for each place along each axis of the kernel. A window has those that
// lie in the input, and a tap needs one for each axis.
constexpr Word kNeverInside = Word{1} << 31;

EDGE3D_SHARED int kernel_places(const Sliding& layer) {
  return layer.axes[0].kernel + layer.axes[1].kernel + layer.axes[2].kernel;
}

__device__ inline Word places_inside(const Sliding& layer, const Place& first) {
  const auto along = [](const ConvAxis& axis, int pixel) {
    Word inside = 0;
#pragma unroll 1
    for (int i = 0; i < axis.kernel; ++i, pixel += axis.dilation)
      inside |= Word{unsigned(pixel) < unsigned(axis.size)} << i;
    return inside;
  };
  const ConvAxis* axes = layer.axes;
  return along(axes[0], first.d) |
         (along(axes[1], first.h) | along(axes[2], first.w) << axes[1].kernel) << axes[0].kernel;
}

struct alignas(16) ListedTap {
  int offset;
  Word used, needs;
};

// Steps whose loads are in flight together. The list of taps is filled up to a multiple of them.
constexpr int kMmaSteps = 3;

EDGE3D_SHARED int listed_taps(int depth) { return round_up(depth, kMmaSteps * kMmaWords); }

template <Input Kind, class Job>
__device__ ListedTap listed_tap(const Job& job, int index) {
  if (index >= job.depth) return {0, 0, kNeverInside};
  const Tap tap = job.tap(index);
  if (Kind != Input::kPadded) return {tap.offset, 0, 0};
  const ConvAxis* axes = job.layer.axes;
  const Word last_two = Word{1} << tap.place.h | Word{1} << (axes[1].kernel + tap.place.w);
  return {tap.offset, tap.used, Word{1} << tap.place.d | last_two << axes[0].kernel};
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

// What a lane reads for one tile. Its taps and weights start at the member's first word.
struct Operands {
  const ListedTap* taps;
  const Word* weights;
  Window windows[2];
};

// Padding reads as `fill`.
template <Input Kind, class Job>
__device__ void count_mismatches(const Job& job, const Operands& operands, const Word (&inside)[2],
                                 Word fill, Mismatches& mismatches) {
  constexpr int kSteps = Kind == Input::kGrid ? 1 : kMmaSteps;  // Unfolding is too long to repeat.
  constexpr int kWords = kSteps * kMmaWords;
  const ListedTap* taps = operands.taps;
  const Word* own = operands.weights;
#pragma unroll 1
  for (int left = job.depth; left > 0; left -= kWords, taps += kWords, own += kWords * kBlock) {
    Word bits[kSteps][4];
    TileWeights weights[kSteps][2];
#pragma unroll
    for (int i = 0; i < 2 * kSteps; ++i) {
      const ListedTap tap = taps[4 * i];
      const bool exists = tap.needs != kNeverInside;
      weights[i / 2][i % 2] = load_weights(own + 4 * i * kBlock, exists);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const bool is_inside = Kind == Input::kPadded ? !(tap.needs & ~inside[half]) : exists;
        Word& fetched = bits[i / 2][2 * (i % 2) + half];
        fetched = Kind == Input::kPadded ? fill & tap.used : 0;
        if (is_inside) fetched = job.template fetch<Kind>(operands.windows[half], tap.offset);
      }
    }
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      if (step == 0 || step * kMmaWords < left) mismatches.add(bits[step], weights[step]);
    }
  }
}

// Raises `sums` to those of two windows. With zeros for padding, a sum is the mean of those with -1
// and with +1, so only the tiles at the border pay for it.
template <Input Kind, class Job>
__device__ void pool_in(const Job& job, const Operands& operands,
                        Run<int, kLaneChannels> (&sums)[2]) {
  Word inside[2] = {};
  int passes = 1;
  if (Kind == Input::kPadded) {
    inside[0] = places_inside(job.layer, operands.windows[0].first);
    inside[1] = places_inside(job.layer, operands.windows[1].first);
    const bool meets_padding = (inside[0] & inside[1]) != low_bits(kernel_places(job.layer));
    passes += job.layer.pad_value == 0 && warp_any(meets_padding);
  }
  Mismatches mismatches{};
#pragma unroll 1
  for (int pass = 0; pass < passes; ++pass) {
    const Word fill = pass > 0 || job.layer.pad_value > 0 ? ~Word{0} : 0;
    count_mismatches<Kind>(job, operands, inside, fill, mismatches);
  }
  const int weight = 3 - passes;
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
  for (int i = threadIdx.x; i < listed_taps(job.depth); i += blockDim.x)
    dynamic_shared<ListedTap>()[i] = listed_tap<Kind>(job, i);
  layer.prepare(constants, share, job.parts);
  __syncthreads();
  const ListedTap* taps = held_shared(dynamic_shared<ListedTap>() + mma_member());
  const Word* weights = own_weights(layer, share.block);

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
      pool_in<Kind>(job, {taps, weights, {window(0), window(1)}}, sums);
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
