#include "ops/edge_conv/cuda/tensor_cores.cuh"

namespace edge3d {
namespace {

// Edges that go through the layers together: the usual k of 15, 16, 20 and 32 waste little.
constexpr int kChunk = 20;

struct alignas(16) ChunkValues {
  float edges[kChunk];
};

// A block for each centre, and a thread for each channel. Shared memory holds one layer's input,
// channel by channel, so a thread reads four edges at once and each weight serves the whole chunk.
__global__ void __launch_bounds__(kMaxEdgeWidth) convolve_edges(const EdgeConvProblem problem) {
  ChunkValues* shared = dynamic_shared<ChunkValues>();
  const int64_t row = blockIdx.x;
  const int channel = threadIdx.x;
  const float* cloud = problem.cloud(row);
  float most = -kInfinity;

  for (int first = 0; first < problem.k; first += kChunk) {
    ChunkValues mine = {};
    if (channel < problem.channels) {
      const float centre = problem.centre(row)[channel];
#pragma unroll
      for (int n = 0; n < kChunk; ++n) {
        mine.edges[n] =
            cloud[problem.neighbour_offset(row, lesser(first + n, problem.k - 1)) + channel] +
            centre;
      }
    }
#pragma unroll
    for (int i = 0; i < kMaxEdgeLayers; ++i) {
      if (i >= problem.layer_count) break;
      const EdgeLayer& layer = problem.layers[i];
#pragma unroll
      for (float& value : mine.edges) value = activated(value, problem.slope);
      __syncthreads();
      shared[channel] = mine;
      __syncthreads();
      if (channel >= layer.out_channels) continue;
      const float* weights =
          layer.weights + channel / kPanel * layer.channels * kPanel + channel % kPanel;
#pragma unroll
      for (float& value : mine.edges) value = layer.bias[channel];
#pragma unroll 4
      for (int c = 0; c < layer.channels; ++c) {
        const float weight = weights[c * kPanel];
        const ChunkValues input = shared[c];
#pragma unroll
        for (int n = 0; n < kChunk; ++n)
          mine.edges[n] = fmaf(input.edges[n], weight, mine.edges[n]);
      }
    }
#pragma unroll
    for (const float value : mine.edges) most = greater(most, value);
  }
  if (channel < problem.out_channels)
    problem.output[row * problem.out_channels + channel] = activated(most, problem.last_slope);
}

// A thread for each channel of each centre.
__global__ void pool_neighbours(const EdgeConvProblem problem) {
  const int64_t row = thread_in_grid() / problem.channels;
  if (row >= problem.rows()) return;
  const int channel = int(thread_in_grid() % problem.channels);
  const float* cloud = problem.cloud(row) + channel;
  float most = -kInfinity;
  for (int n = 0; n < problem.k; ++n) most = greater(most, cloud[problem.neighbour_offset(row, n)]);
  problem.output[thread_in_grid()] =
      activated(most + problem.centre(row)[channel], problem.last_slope);
}

// A warp for each word of each centre.
__global__ void pack_edges(const PackEdgesProblem problem) {
  const int words = words_for(problem.channels), word = int(warp_in_grid() % words);
  const int64_t row = warp_in_grid() / words;
  if (row >= problem.rows()) return;
  const int channel = lesser(word * kWordBits + lane_index(), problem.channels - 1);
  const float level = -problem.centre(row)[channel], *cloud = problem.cloud(row) + channel;
  const Word used = low_bits(problem.channels - word * kWordBits);
  constexpr int kInFlight = 8;
  for (int first = 0; first < problem.k; first += kWarp) {
    const int offset = problem.neighbour_offset(row, lesser(first + lane_index(), problem.k - 1));
    Word mine = 0;  // Lane n keeps the bits of neighbour n.
    for (int start = 0; start < lesser(+kWarp, problem.k - first); start += kInFlight) {
      float values[kInFlight];
#pragma unroll
      for (int n = 0; n < kInFlight; ++n)
        values[n] = cloud[__shfl_sync(kAllLanes, offset, start + n)];
#pragma unroll
      for (int n = 0; n < kInFlight; ++n) {
        const Word bits = __ballot_sync(kAllLanes, values[n] >= level);
        if (lane_index() == start + n) mine = bits;
      }
    }
    if (first + lane_index() < problem.k)
      problem.bits[(row * problem.k + first + lane_index()) * words + word] = mine & used;
  }
}

}  // namespace

void edge_conv_cuda(const EdgeConvProblem& problem, const CudaLaunch& launch) {
  if (problem.layer_count == 0) {
    return launch_kernel(pool_neighbours, grid_of_threads(problem.rows() * problem.channels),
                         launch, problem);
  }
  if (problem.may_use_half && try_tensor_cores(problem, launch)) return;
  int threads = round_up(problem.channels, kWarp);
  for (int i = 0; i < problem.layer_count; ++i)
    threads = greater(threads, problem.layers[i].padded());
  launch_kernel(convolve_edges, {problem.rows(), threads, threads * sizeof(ChunkValues)}, launch,
                problem);
}

void pack_edges_cuda(const PackEdgesProblem& problem, const CudaLaunch& launch) {
  launch_kernel(pack_edges, grid_of_warps(problem.rows() * words_for(problem.channels)), launch,
                problem);
}

}  // namespace edge3d
