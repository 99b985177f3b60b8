#include "cuda/collective.cuh"
#include "ops/interpolate/interpolate.h"

namespace edge3d {
namespace {

// A warp for each query.
__global__ void blend_rows(const InterpolateProblem problem) {
  const int64_t row = warp_in_grid();
  if (row >= int64_t(problem.batch) * problem.query_count) return;
  const Blend blend(problem, row);
  for (int c = lane_index(); c < problem.channels; c += kWarp)
    problem.output[row * problem.channels + c] = blend(c);
}

}  // namespace

void interpolate_cuda(const InterpolateProblem& problem, const CudaLaunch& launch) {
  launch_kernel(blend_rows, grid_of_warps(int64_t(problem.batch) * problem.query_count), launch,
                problem);
}

}  // namespace edge3d
