#include "cuda/collective.cuh"
#include "ops/repeat_first/repeat_first.h"

namespace edge3d {
namespace {

// A thread for each sample.
__global__ void repeat_first(const RepeatFirstProblem problem) {
  const int64_t at = thread_in_grid(), item = at / problem.samples;
  if (item >= problem.batch) return;
  const int sample = int(at % problem.samples);
  problem.output[at] = problem.indices[problem.is_copy(item, sample) ? at - sample : at];
}

}  // namespace

void repeat_first_cuda(const RepeatFirstProblem& problem, const CudaLaunch& launch) {
  launch_kernel(repeat_first, grid_of_threads(int64_t(problem.batch) * problem.samples), launch,
                problem);
}

}  // namespace edge3d
