#include "cuda/collective.cuh"
#include "ops/normalize/normalize.h"

namespace edge3d {
namespace {

constexpr int kThreads = 512;

// A block for each cloud.
__global__ void __launch_bounds__(kThreads) normalize_clouds(const NormalizeProblem problem) {
  __shared__ int warp_largest[kThreads / kWarp];
  const int64_t first = int64_t(blockIdx.x) * problem.count;
  const Point* points = problem.points + first;
  const Centring centring(block_bounding_box(points, problem.count));

  int largest = 0;
  for (int i = threadIdx.x; i < problem.count; i += kThreads) {
    if (is_present(points[i]))
      largest = greater(largest, bits_of(centring.squared_length(points[i])));
  }
  largest = warp_max(largest);
  if (lane_index() == 0) warp_largest[warp_index()] = largest;
  __syncthreads();
  const float radius =
      radius_from(float_of(warp_max(warp_largest[lane_index() % (kThreads / kWarp)])));

  for (int i = threadIdx.x; i < problem.count; i += kThreads) {
    problem.normalized[first + i] = centring.normalized(points[i], radius);
  }
}

}  // namespace

void normalize_cuda(const NormalizeProblem& problem, const CudaLaunch& launch) {
  launch_kernel(normalize_clouds, {problem.batch, kThreads}, launch, problem);
}

}  // namespace edge3d
