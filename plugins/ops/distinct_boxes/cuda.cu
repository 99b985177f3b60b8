#include "cuda/collective.cuh"
#include "ops/distinct_boxes/distinct_boxes.h"

namespace edge3d {
namespace {

// A warp for each cloud. A lane touches only every 32nd box, so lanes share no memory.
__global__ void choose_boxes(const DistinctBoxesProblem problem) {
  __shared__ float left[kMaxBoxes];  // Scores, which are zero once taken or discarded.
  const int64_t item = blockIdx.x, first_row = item * problem.count;
  for (int i = lane_index(); i < problem.count; i += kWarp) left[i] = problem.score(first_row + i);

  for (int slot = 0; slot < problem.k; ++slot) {
    int own_best = 0, own_index = 0;
    for (int i = lane_index(); i < problem.count; i += kWarp) {
      if (bits_of(left[i]) > own_best) own_best = bits_of(left[i]), own_index = i;
    }
    const int best = warp_max(own_best);
    const int index = warp_min(own_best == best ? own_index : INT32_MAX);
    if (lane_index() == 0) {
      problem.indices[item * problem.k + slot] = index;
      problem.kept_scores[item * problem.k + slot] = float_of(best);
    }
    const UprightBox<float> taken = problem.boxes.at(first_row + index, problem.margin);
    for (int i = lane_index(); i < problem.count; i += kWarp) {
      if (left[i] == 0) continue;
      if (i == index || are_duplicates(taken, problem.boxes.at(first_row + i, problem.margin))) {
        left[i] = 0;
      }
    }
  }
}

}  // namespace

void distinct_boxes_cuda(const DistinctBoxesProblem& problem, const CudaLaunch& launch) {
  launch_kernel(choose_boxes, {problem.batch, kWarp}, launch, problem);
}

}  // namespace edge3d
