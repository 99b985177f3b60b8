#include "core/variant.h"
#include "cuda/collective.cuh"
#include "ops/packed_head/packed_head.h"

namespace edge3d {
namespace {

constexpr int kThreads = 1024;  // One for each output channel.
constexpr int kMaxWords = 1024;
constexpr int kMaxWeights = 1 << 17;  // Words, which all pass through one multiprocessor.

// A warp's task is 32 words of 32 channels, a channel in each lane.
__device__ void count_mismatches(const BinaryConvProblem& layer, const Word* input,
                                 int* mismatches) {
  const int blocks = layer.blocks(), tasks = blocks * ceil_div(layer.words, kWarp);
  for (int task = warp_index(); task < tasks; task += warp_count()) {
    const int block = task % blocks, first = task / blocks * kWarp, count = layer.words - first;
    const Word* own = layer.weights + (block * layer.words + first) * kBlock + lane_index();
    Word weights[kWarp];
#pragma unroll
    for (int i = 0; i < kWarp; ++i) weights[i] = i < count ? own[i * kBlock] : 0;
    int sum = 0;
#pragma unroll
    for (int i = 0; i < kWarp; ++i) sum += i < count ? __popc(input[first + i] ^ weights[i]) : 0;
    atomicAdd(mismatches + block * kBlock + lane_index(), sum);
  }
}

// A block for each row.
__global__ void __launch_bounds__(kThreads) run_head(const PackedHeadProblem problem) {
  alignas(16) __shared__ Word input[kMaxWords];
  __shared__ int mismatches[kThreads];
  const int64_t row = blockIdx.x;
  const int channel = threadIdx.x, block = warp_index();
  if (channel < problem.layers[0].words)
    input[channel] = problem.layers[0].input[row * problem.layers[0].words + channel];
#pragma unroll 1
  for (int i = 0; i < problem.layer_count; ++i) {
    const BinaryConvProblem& layer = problem.layers[i];
    const bool exists = channel < layer.out_channels;
    const int threshold = exists && layer.bits ? layer.thresholds[channel] : 0;
    const Word flips = exists && layer.bits ? layer.flips[block] : 0;
    const float scale = exists && layer.values ? layer.scale[channel] : 0;
    const float bias = exists && layer.values ? layer.bias[channel] : 0;
    mismatches[channel] = 0;
    __syncthreads();
    count_mismatches(layer, input, mismatches);
    __syncthreads();
    if (block >= layer.blocks()) continue;
    const int sum = layer.channels - 2 * mismatches[channel];
    if (layer.values && exists)
      layer.values[row * layer.out_channels + channel] = sum * scale + bias;
    const Word reached = __ballot_sync(kAllLanes, sum >= threshold);
    if (layer.bits && lane_index() == 0)
      layer.bits[row * layer.blocks() + block] = input[block] =
          (reached ^ flips) & layer.block_mask(block);
  }
}

}  // namespace

bool packed_head_cuda(const PackedHeadProblem& problem, const CudaLaunch& launch) {
  const int rows = problem.layers[0].outputs();
  if (use_large_variant(rows > multiprocessor_count())) return false;
  for (const BinaryConvProblem& layer : std::span(problem.layers, problem.layer_count)) {
    if (layer.out_channels > kThreads || layer.words > kMaxWords ||
        layer.words * layer.out_channels > kMaxWeights)
      return false;
  }
  launch_kernel(run_head, {rows, kThreads}, launch, problem);
  return true;
}

}  // namespace edge3d
