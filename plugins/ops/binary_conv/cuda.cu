#include "core/variant.h"
#include "ops/binary_conv/cuda/popcount.cuh"
#include "ops/binary_conv/cuda/tensor_cores.cuh"

namespace edge3d {
namespace {

template <Input Kind>
void convolve(const BinaryConvProblem& problem, const CudaLaunch& launch) {
  const int64_t outputs = int64_t(problem.batch) * problem.outputs();
  require(outputs <= 1 << 30, "the batch is too large for one launch");
  const int64_t words = outputs * problem.blocks();
  const int64_t mma_warps = ceil_div(outputs, kMmaRows) * problem.blocks();
  const int64_t schedulers = 4 * multiprocessor_count();

  if (use_large_variant(mma_warps >= schedulers) && problem.depth() <= kMaxMmaDepth &&
      has_binary_mma(convolve_by_mma<Kind>)) {
    const Grid grid{ceil_div(mma_warps, kMmaWarps), kMmaWarps * kWarp,
                    problem.depth() * sizeof(Tap)};
    return launch_kernel(convolve_by_mma<Kind>, grid, launch, problem);
  }
  const int threads = kPopcountWarps * kWarp;
  const bool is_divisible = problem.pool_volume() > 1 || problem.depth() > kWarp;
  if (is_divisible && words < 4 * schedulers) {
    return launch_kernel(convolve_by_popcount<Kind, true>, {words, threads}, launch, problem);
  }
  launch_kernel(convolve_by_popcount<Kind, false>, {ceil_div(words, kPopcountWarps), threads},
                launch, problem);
}

}  // namespace

void binary_conv_cuda(const BinaryConvProblem& problem, const CudaLaunch& launch) {
  switch (input_kind(problem)) {
    case Input::kPlain:
      return convolve<Input::kPlain>(problem, launch);
    case Input::kPadded:
      return convolve<Input::kPadded>(problem, launch);
    case Input::kGrid:
      return convolve<Input::kGrid>(problem, launch);
  }
}

}  // namespace edge3d
