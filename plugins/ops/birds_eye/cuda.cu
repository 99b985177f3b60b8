#include "cuda/collective.cuh"
#include "ops/birds_eye/birds_eye.h"

namespace edge3d {
namespace {

// A thread for each point.
__global__ void mark_points(const BirdsEyeProblem problem) {
  const int64_t point = thread_in_grid(), item = point / problem.count;
  if (item >= problem.batch) return;
  const Point at = problem.position(problem.points[point]);
  if (!problem.contains(at)) return;
  const int column = int(at.x) * problem.shape.y + int(at.y), slice = int(at.z);
  const int64_t first = item * problem.item_size();
  if (problem.bits) {
    atomicOr(problem.bits + first + column * problem.words() + slice / kWordBits,
             Word{1} << slice % kWordBits);
  } else {
    problem.occupancy[first + slice * problem.columns() + column] = 1;
  }
}

}  // namespace

void birds_eye_cuda(const BirdsEyeProblem& problem, const CudaLaunch& launch) {
  void* grid = problem.bits ? static_cast<void*>(problem.bits) : problem.occupancy;
  clear_memory(grid, sizeof(Word) * problem.batch * problem.item_size(), launch);
  launch_kernel(mark_points, grid_of_threads(int64_t(problem.batch) * problem.count), launch,
                problem);
}

}  // namespace edge3d
