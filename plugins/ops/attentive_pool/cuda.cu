#include "cuda/collective.cuh"
#include "ops/attentive_pool/attentive_pool.h"

namespace edge3d {
namespace {

// A block for each centre, and a thread for each channel. The softmax is kept up edge by edge.
__global__ void __launch_bounds__(kMaxEdgeWidth) attend(const AttentivePoolProblem problem) {
  float* values = dynamic_shared<float>();  // [k, channels]
  const int64_t row = blockIdx.x;
  const int channels = problem.channels, channel = threadIdx.x;
  for (int n = 0; channel < channels && n < problem.k; ++n) {
    const float edge = problem.cloud(row)[problem.neighbour_offset(row, n) + channel] +
                       problem.centre(row)[channel];
    values[n * channels + channel] = activated(
        edge + problem.lengths[row * problem.k + n] * problem.along[channel], problem.slope);
  }
  __syncthreads();
  if (channel >= channels) return;
  const float* weights =
      problem.layer.weights + channel / kPanel * channels * kPanel + channel % kPanel;
  float most = -kInfinity, total = 0, sum = 0;
  for (const float* edge = values; edge < values + problem.k * channels; edge += channels) {
    float score = problem.layer.bias[channel];
    for (int c = 0; c < channels; ++c) score = fmaf(edge[c], weights[c * kPanel], score);
    const float raised = greater(most, score), kept = expf(most - raised),
                weight = expf(score - raised);
    most = raised, total = total * kept + weight, sum = sum * kept + weight * edge[channel];
  }
  problem.output[row * channels + channel] = sum / total;
}

}  // namespace

void attentive_pool_cuda(const AttentivePoolProblem& problem, const CudaLaunch& launch) {
  const size_t bytes = sizeof(float) * problem.k * problem.channels;
  launch_kernel(attend, {problem.rows(), round_up(problem.channels, kWarp), bytes}, launch,
                problem);
}

}  // namespace edge3d
