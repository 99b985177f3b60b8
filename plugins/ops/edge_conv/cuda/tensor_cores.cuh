// EdgeConv on float16 tensor cores, with float32 sums. A warp takes 16 edges through all layers in
// its registers, and a block keeps the weights in shared memory.
//
// Lanes form eight groups of four. A group has rows `group` and `group + 8`, and a member has
// channels 4 * member to 4 * member + 3 of every panel of 16. Weights are arranged so that this
// holds for a layer's input and for its output, which so becomes the next input where it is.
//
// The rows of a tile are a few neighbours each of several centres. Further neighbours take the same
// rows in turn, so their maximum is mostly taken within a lane.
#pragma once

#include "cuda/collective.cuh"
#include "cuda/runs.cuh"
#include "ops/edge_conv/edge_conv.h"

namespace edge3d {
namespace {

constexpr int kHalfWarps = 4;
constexpr int kTileRows = 16;
constexpr int kSlicePanels = 4;  // Outputs are made a slice of 64 channels at a time.
constexpr int kSlice = kSlicePanels * kPanel;
constexpr int kMaxHalfInputs = 2 * kSlice;

using Quad = Run<float, 4>;
// A lane's share of the weights from one panel to another: two words for each tile of eight.
using Fragment = Run<Word, 4>;
// The edges of a tile, as a layer's input.
template <int Panels>
using Inputs = Word[Panels][4];

struct HalfLayer : EdgeLayer {
  int steps;      // Panels of its input.
  int slices;     // That a block makes: all, or one of the last layer's.
  int fragments;  // Where they start in shared memory, as [slices, steps, kSlicePanels, kWarp].
  int biases;     // The same, in Quads.
};

struct HalfJob : Edges {
  float slope, last_slope;
  int hidden_count;
  HalfLayer layers[kMaxEdgeLayers], last;
  float* output;
  int spread_log;  // This power of two of a tile's rows share each centre.
  int last_slices;
};

struct Slice {
  float tiles[kSlicePanels][2][4];

  // Column c of tile t is channel 2c + t of its panel.
  __device__ float& at(int panel, int half, int i) { return tiles[panel][i % 2][2 * half + i / 2]; }
};

__device__ void stage(const HalfLayer& layer, int first_slice) {
  const int group = lane_index() / 4, member = lane_index() % 4;
  Fragment* fragments = dynamic_shared<Fragment>() + layer.fragments + lane_index();
  for (int slice = 0; slice < layer.slices; ++slice) {
    static_assert(kHalfWarps == kSlicePanels);
    const int panel = (first_slice + slice) * kSlicePanels + warp_index();
    const bool exists = panel * kPanel < layer.out_channels;
    const float* weights =
        layer.weights + (exists ? panel : 0) * layer.channels * kPanel + 2 * group;
    if (group == 0) {
      const Quad bias = exists ? Quad::at(layer.bias + panel * kPanel + 4 * member) : Quad{};
      dynamic_shared<Quad>()[layer.biases + (slice * kSlicePanels + warp_index()) * 4 + member] =
          bias;
    }
    constexpr int kInFlight = 4;
    for (int first = 0; first < layer.steps; first += kInFlight) {
      Run<float, 2> w[kInFlight][4];
#pragma unroll
      for (int i = 0; i < 4 * kInFlight; ++i) {
        const int input = (first + i / 4) * kPanel + 4 * member + i % 4;
        w[i / 4][i % 4] = exists && input < layer.channels
                              ? Run<float, 2>::at(weights + input * kPanel)
                              : Run<float, 2>{};
      }
#pragma unroll
      for (int n = 0; n < kInFlight; ++n) {
        if (first + n >= layer.steps) break;
        const auto pair = [&](int i, int t) { return pack_halves(w[n][i][t], w[n][i + 1][t]); };
        fragments[((slice * layer.steps + first + n) * kSlicePanels + warp_index()) * kWarp] = {
            {pair(0, 0), pair(2, 0), pair(0, 1), pair(2, 1)}};
      }
    }
  }
}

template <int Panels>
__device__ Slice multiply(const HalfLayer& layer, int slice, const Inputs<Panels>& inputs) {
  const Quad* biases =
      dynamic_shared<Quad>() + layer.biases + slice * kSlicePanels * 4 + lane_index() % 4;
  const Fragment* fragments = dynamic_shared<Fragment>() + layer.fragments +
                              slice * layer.steps * kSlicePanels * kWarp + lane_index();
  Slice sums;
#pragma unroll
  for (int panel = 0; panel < kSlicePanels; ++panel) {
    const Quad bias = biases[4 * panel];
#pragma unroll
    for (int i = 0; i < 4; ++i) sums.at(panel, 0, i) = sums.at(panel, 1, i) = bias[i];
  }
#pragma unroll
  for (int step = 0; step < Panels; ++step) {
    if (step >= layer.steps) break;
#pragma unroll
    for (int panel = 0; panel < kSlicePanels; ++panel) {
      const Fragment w = fragments[(step * kSlicePanels + panel) * kWarp];
      half_mma(inputs[step], {w[0], w[1]}, sums.tiles[panel][0]);
      half_mma(inputs[step], {w[2], w[3]}, sums.tiles[panel][1]);
    }
  }
  return sums;
}

// value(i) is the member's channel i in one of the group's rows.
template <class Value>
__device__ void set_input(Word (&panel)[4], int half, float slope, const Value& value) {
  const auto at = [&](int i) { return fmaxf(value(i) * slope, value(i)); };
  panel[half] = pack_halves(at(0), at(1));
  panel[half + 2] = pack_halves(at(2), at(3));
}

template <int Panels>
__device__ void apply_hidden(const HalfLayer& layer, float slope, Inputs<Panels>& inputs) {
  Inputs<Panels> next = {};
#pragma unroll
  for (int slice = 0; slice < Panels / kSlicePanels; ++slice) {
    if (slice >= layer.slices) break;
    Slice sums = multiply<Panels>(layer, slice, inputs);
#pragma unroll
    for (int n = 0; n < 2 * kSlicePanels; ++n) {
      set_input(next[slice * kSlicePanels + n / 2], n % 2, slope,
                [&](int i) { return sums.at(n / 2, n % 2, i); });
    }
  }
#pragma unroll
  for (int i = 0; i < 4 * Panels; ++i) inputs[i / 4][i % 4] = next[i / 4][i % 4];
}

template <int Panels>
__device__ void load_edges(const HalfJob& job, const float* neighbour, const float* centre,
                           int half, Inputs<Panels>& inputs) {
#pragma unroll
  for (int panel = 0; panel < Panels; ++panel) {
    const int channel = panel * kPanel + 4 * (lane_index() % 4);
    const Quad a = channel < job.channels ? Quad::at(neighbour + channel) : Quad{};
    const Quad b = channel < job.channels ? Quad::at(centre + channel) : Quad{};
    set_input(inputs[panel], half, job.slope, [&](int i) { return a[i] + b[i]; });
  }
}

// Leaves each centre's maximum in its first row.
__device__ void pool_rows(Slice& most, int spread) {
  constexpr int kValues = 4 * kSlicePanels;
  if (spread == kTileRows) {
#pragma unroll
    for (int n = 0; n < kValues; ++n)
      most.at(n / 4, 0, n % 4) = fmaxf(most.at(n / 4, 0, n % 4), most.at(n / 4, 1, n % 4));
  }
#pragma unroll 1
  for (int step = 1; step < lesser(spread, kTileRows / 2); step *= 2) {
#pragma unroll
    for (int n = 0; n < 2 * kValues; ++n) {
      float& value = most.at(n % kValues / 4, n / kValues, n % 4);
      value = fmaxf(value, __shfl_xor_sync(kAllLanes, value, 4 * step));
    }
  }
}

// No layer's input has more than `Panels` panels. A block makes one slice of the output.
template <int Panels>
__global__ void __launch_bounds__(kHalfWarps* kWarp, Panels <= 4 ? 3 : 2)
    convolve_in_half(const HalfJob job) {
  const int slice = blockIdx.x % job.last_slices, parts = gridDim.x / job.last_slices;
#pragma unroll 1
  for (int i = 0; i <= job.hidden_count; ++i)
    stage(job.layers[i], i < job.hidden_count ? 0 : slice);
  __syncthreads();

  const int spread = 1 << job.spread_log, tile_centres = kTileRows >> job.spread_log;
  const int rows = int(job.rows()), slots[2] = {lane_index() / 4, lane_index() / 4 + 8};
  for (int first = (blockIdx.x / job.last_slices * kHalfWarps + warp_index()) * tile_centres;
       first < rows; first += parts * kHalfWarps * tile_centres) {
    int own_rows[2] = {}, offsets[2];
    const float* clouds[2];
    const auto neighbour = [&](int half, int turn) {
      return job.neighbour_offset(own_rows[half],
                                  lesser(turn + (slots[half] & (spread - 1)), job.k - 1));
    };
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      own_rows[half] = lesser(first + (slots[half] >> job.spread_log), rows - 1);
      clouds[half] =
          job.neighbour_terms + int64_t(own_rows[half] / job.centres) * job.count * job.channels;
      offsets[half] = neighbour(half, 0);
    }

    Slice most;
#pragma unroll
    for (int n = 0; n < 8 * kSlicePanels; ++n) most.at(n / 8, n / 4 % 2, n % 4) = -kInfinity;
#pragma unroll 1
    for (int turn = 0; turn < job.k; turn += spread) {
      Inputs<Panels> inputs;
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        load_edges<Panels>(job, clouds[half] + offsets[half], job.centre(own_rows[half]), half,
                           inputs);
        offsets[half] = neighbour(half, turn + spread);
      }
#pragma unroll 1
      for (int i = 0; i < job.hidden_count; ++i)
        apply_hidden<Panels>(job.layers[i], job.slope, inputs);
      Slice sums = multiply<Panels>(job.last, 0, inputs);
#pragma unroll
      for (int n = 0; n < 8 * kSlicePanels; ++n) {
        float& value = most.at(n / 8, n / 4 % 2, n % 4);
        value = fmaxf(value, sums.at(n / 8, n / 4 % 2, n % 4));
      }
    }

    pool_rows(most, spread);
#pragma unroll
    for (int n = 0; n < 2 * kSlicePanels; ++n) {
      const int half = n / kSlicePanels, panel = n % kSlicePanels;
      const int row = first + (slots[half] >> job.spread_log);
      const int channel = slice * kSlice + panel * kPanel + 4 * (lane_index() % 4);
      if (row >= rows || (slots[half] & (spread - 1)) || channel >= job.last.out_channels) continue;
      Quad values;
#pragma unroll
      for (int i = 0; i < 4; ++i) values[i] = activated(most.at(panel, half, i), job.last_slope);
      values.store(job.output + int64_t(row) * job.last.out_channels + channel,
                   job.last.out_channels - channel);
    }
  }
}

// The one with the fewest turns for the busiest warp. Starting and ending a tile costs about one.
inline int choose_spread(const HalfJob& job, int64_t resident_warps) {
  int best = 0;
  int64_t least = INT64_MAX;
  for (int log = 0; 1 << log <= kTileRows; ++log) {
    const int64_t warps = ceil_div(job.rows(), kTileRows >> log) * job.last_slices;
    const int64_t turns = ceil_div(warps, resident_warps) * (ceil_div(job.k, 1 << log) + 1);
    if (turns < least) least = turns, best = log;
  }
  return best;
}

// Returns false, having done nothing, if the layers or the chip do not suit.
inline bool try_tensor_cores(const EdgeConvProblem& problem, const CudaLaunch& launch) {
  HalfJob job{problem,
              problem.slope,
              problem.last_slope,
              problem.layer_count - 1,
              {},
              {},
              problem.output,
              0,
              ceil_div(problem.out_channels, kSlice)};
  bool suits = problem.channels % 4 == 0 && problem.rows() <= 1 << 30 &&
               Quad::is_aligned(problem.neighbour_terms) && Quad::is_aligned(problem.centre_terms);
  int widest = 0, used = 0;
  for (int i = 0; i < problem.layer_count; ++i) {
    const EdgeLayer& layer = problem.layers[i];
    const int steps = ceil_div(layer.channels, kPanel);
    const int slices = i < job.hidden_count ? ceil_div(layer.out_channels, kSlice) : 1;
    job.last =
        job.layers[i] = {layer, steps, slices, used, used + slices * steps * kSlicePanels * kWarp};
    used = job.last.biases + slices * kSlice / 4;
    widest = greater(widest, layer.channels);
    suits &= Quad::is_aligned(layer.weights) && Quad::is_aligned(layer.bias);
  }
  const size_t shared_bytes = used * sizeof(Fragment);
  const bool is_narrow = widest <= kSlice;
  const auto kernel =
      is_narrow ? convolve_in_half<kSlicePanels> : convolve_in_half<2 * kSlicePanels>;
  if (!suits || widest > kMaxHalfInputs || shared_bytes > kMaxDynamicShared ||
      !has_half_mma(kernel))
    return false;

  const int resident = (is_narrow ? 3 : 2) * multiprocessor_count();
  job.spread_log = choose_spread(job, resident * kHalfWarps);
  const int64_t parts =
      lesser<int64_t>(ceil_div(job.rows(), kHalfWarps * kTileRows >> job.spread_log),
                      greater(resident / job.last_slices, 1));
  launch_kernel(kernel, {parts * job.last_slices, kHalfWarps * kWarp, shared_bytes}, launch, job);
  return true;
}

}  // namespace
}  // namespace edge3d
