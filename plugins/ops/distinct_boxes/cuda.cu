#include "cuda/collective.cuh"
#include "ops/distinct_boxes/distinct_boxes.h"

namespace edge3d {
namespace {

// A block for each cloud. A thread has adjacent boxes, so the lowest thread has the lowest index. A
// few are kept in registers, with a copy in shared memory from which all read the one taken.
template <int PerThread>
__global__ void __launch_bounds__(kChoosingThreads, 1)
    choose_boxes(const DistinctBoxesProblem problem) {
  constexpr bool kHoldsBoxes = PerThread <= 8;
  alignas(16) __shared__ UprightBox<float> staged[kHoldsBoxes ? PerThread * kChoosingThreads : 1];
  const int64_t first_row = int64_t(blockIdx.x) * problem.count;
  const auto box_at = [&](int i) { return problem.boxes.at(first_row + i, problem.margin); };
  const int first = held(threadIdx.x * PerThread);
  UprightBox<float> mine[kHoldsBoxes ? PerThread : 1];
  int32_t scores[PerThread];  // Their bits, which are zero once taken or discarded.
#pragma unroll
  for (int n = 0; n < PerThread; ++n) {
    const int i = lesser(first + n, problem.count - 1);
    scores[n] = i == first + n ? bits_of(problem.score(first_row + i)) : 0;
    if constexpr (kHoldsBoxes) staged[first + n] = mine[n] = box_at(i);
  }

  int64_t* indices = problem.indices + int64_t(blockIdx.x) * problem.k;
  float* kept_scores = problem.kept_scores + int64_t(blockIdx.x) * problem.k;
  const BlockChooser chooser;
  int slot = 0;
  for (; slot < problem.k; ++slot) {
    const Choice best = chooser.choose(own_choice<PerThread>(scores, first), slot);
    const UprightBox<float> taken = kHoldsBoxes ? staged[best.index] : box_at(best.index);
    if (best.value == 0) break;
#pragma unroll
    for (int n = 0; n < PerThread; ++n) {
      if (!kHoldsBoxes && scores[n] == 0) continue;
      const bool is_duplicate =
          are_duplicates(taken, kHoldsBoxes ? mine[kHoldsBoxes * n] : box_at(first + n));
      if (is_duplicate | (first + n == best.index)) scores[n] = 0;
    }
    if (first == 0) indices[slot] = best.index, kept_scores[slot] = float_of(best.value);
  }
  for (slot += threadIdx.x; slot < problem.k; slot += kChoosingThreads)
    indices[slot] = 0, kept_scores[slot] = 0;
}

}  // namespace

void distinct_boxes_cuda(const DistinctBoxesProblem& problem, const CudaLaunch& launch) {
  const int per_thread = ceil_div(problem.count, kChoosingThreads);
  const auto kernel = per_thread <= 2   ? choose_boxes<2>
                      : per_thread <= 8 ? choose_boxes<8>
                                        : choose_boxes<kMaxBoxes / kChoosingThreads>;
  launch_kernel(kernel, {problem.batch, kChoosingThreads}, launch, problem);
}

}  // namespace edge3d
