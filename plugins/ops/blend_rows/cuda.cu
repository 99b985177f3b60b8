#include "cuda/collective.cuh"
#include "ops/blend_rows/blend_rows.h"

namespace edge3d {
namespace {

// A thread for each channel of each query.
__global__ void blend_rows(const BlendRowsProblem problem) {
  const int64_t row = thread_in_grid() / problem.channels;
  if (row >= problem.rows) return;
  const int channel = int(thread_in_grid() % problem.channels);
  float sum = 0;
  for (int n = 0; n < problem.k; ++n)
    sum += problem.neighbour(row, n)[channel] * problem.weights[row * problem.k + n];
  problem.output[thread_in_grid()] = sum;
}

}  // namespace

void blend_rows_cuda(const BlendRowsProblem& problem, const CudaLaunch& launch) {
  launch_kernel(blend_rows, grid_of_threads(problem.rows * problem.channels), launch, problem);
}

}  // namespace edge3d
