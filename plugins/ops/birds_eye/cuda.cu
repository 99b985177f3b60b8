#include "cuda/collective.cuh"
#include "ops/birds_eye/birds_eye.h"

namespace edge3d {
namespace {

// A thread for each point.
__global__ void mark_points(const BirdsEyeProblem problem) {
  const int64_t point = thread_in_grid(), item = point / problem.count;
  if (item >= problem.batch) return;
  const int cell = problem.occupied_by(problem.points[point]);
  if (cell < 0) return;
  const int64_t first = item * problem.item_size();
  if (problem.bits) {
    const int column = cell % problem.columns(), slice = cell / problem.columns();
    atomicOr(problem.bits + first + column * problem.words() + slice / kWordBits,
             Word{1} << slice % kWordBits);
  } else {
    problem.occupancy[first + cell] = 1;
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
