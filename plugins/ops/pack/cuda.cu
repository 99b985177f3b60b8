#include "cuda/collective.cuh"
#include "ops/pack/pack.h"

namespace edge3d {
namespace {

__device__ bool is_set(const PackProblem& problem, int64_t outer, int channel, int pixel) {
  const float value = problem.input[(outer * problem.channels + channel) * problem.pixels + pixel];
  return value * problem.directions[channel] >= problem.thresholds[channel];
}

// Channels are adjacent: a warp for each word.
__global__ void pack_rows(const PackProblem problem) {
  const int words = words_for(problem.channels);
  const int64_t word = warp_in_grid();
  if (word >= problem.outer * words) return;
  const int channel = int(word % words) * kWordBits + lane_index();
  const Word bits = __ballot_sync(
      kAllLanes, channel < problem.channels && is_set(problem, word / words, channel, 0));
  if (lane_index() == 0) problem.output[word] = bits;
}

// Channels are planes: a thread for each word, with neighbours on neighbouring pixels.
__global__ void pack_planes(const PackProblem problem) {
  const int words = words_for(problem.channels);
  const int64_t plane = thread_in_grid() / problem.pixels, outer = plane / words;
  if (outer >= problem.outer) return;
  const int pixel = int(thread_in_grid() % problem.pixels), word = int(plane % words);
  Word bits = 0;
  for (int c = 0; c < lesser(+kWordBits, problem.channels - word * kWordBits); ++c) {
    bits |= Word{is_set(problem, outer, word * kWordBits + c, pixel)} << c;
  }
  problem.output[(outer * problem.pixels + pixel) * words + word] = bits;
}

}  // namespace

void pack_cuda(const PackProblem& problem, const CudaLaunch& launch) {
  const int64_t words = problem.outer * problem.pixels * words_for(problem.channels);
  if (problem.pixels == 1) return launch_kernel(pack_rows, grid_of_warps(words), launch, problem);
  launch_kernel(pack_planes, grid_of_threads(words), launch, problem);
}

}  // namespace edge3d
