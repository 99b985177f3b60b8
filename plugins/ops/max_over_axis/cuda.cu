#include "cuda/collective.cuh"
#include "ops/max_over_axis/max_over_axis.h"

namespace edge3d {
namespace {

// A thread for each output. The GPU back ends keep their own ReduceMax, so this only lets a graph
// that was lowered for the CPU run under ONNX Runtime's CUDA provider.
__global__ void take_maxima(const MaxOverAxisProblem problem) {
  const int64_t outer = thread_in_grid() / problem.inner;
  if (outer >= problem.outer) return;
  const float* input =
      problem.input + outer * problem.length * problem.inner + thread_in_grid() % problem.inner;
  float most = -kInfinity;
  for (int i = 0; i < problem.length; ++i) most = greater(input[i * problem.inner], most);
  problem.output[thread_in_grid()] = most;
}

}  // namespace

void max_over_axis_cuda(const MaxOverAxisProblem& problem, const CudaLaunch& launch) {
  launch_kernel(take_maxima, grid_of_threads(problem.outer * problem.inner), launch, problem);
}

}  // namespace edge3d
