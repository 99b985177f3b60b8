#include "cuda/collective.cuh"
#include "ops/voxelize/voxelize.h"

namespace edge3d {
namespace {

constexpr int kThreads = 512;
// A block clears a small grid itself, which saves a launch.
constexpr int64_t kMaxWordsToClear = 1 << 15;

struct Job {
  VoxelizeProblem problem;
  int words_to_clear;
};

// A block for each cloud.
__global__ void __launch_bounds__(kThreads) mark_cells(const Job job) {
  const VoxelizeProblem& problem = job.problem;
  const int64_t item = blockIdx.x;
  const int size = problem.size;
  Word* bits = problem.bits ? problem.bits + item * problem.grid_words() : nullptr;
  float* occupancy = bits ? nullptr : problem.occupancy + item * size * size * size;
  for (int i = threadIdx.x; i < job.words_to_clear; i += kThreads) {
    if (bits) {
      bits[i] = 0;
    } else {
      occupancy[i] = 0;
    }
  }

  // Its barrier also puts the clearing ahead of the marks.
  const Point* points = problem.points + item * problem.count;
  const GridFrame frame(problem, block_bounding_box(points, problem.count));
  for (int i = threadIdx.x; i < problem.count; i += kThreads) {
    const Point offset = frame.offset(points[i]);
    if (!frame.contains(offset)) continue;
    const int row = int(frame.cell(offset.x)) * size + int(frame.cell(offset.y));
    const int z = int(frame.cell(offset.z));
    if (bits) {
      atomicOr(bits + row * problem.row_words() + z / kWordBits, Word{1} << z % kWordBits);
    } else {
      occupancy[row * size + z] = 1;
    }
  }
}

}  // namespace

void voxelize_cuda(const VoxelizeProblem& problem, const CudaLaunch& launch) {
  const int64_t size = problem.size,
                words = problem.bits ? problem.grid_words() : size * size * size;
  const bool is_small = words <= kMaxWordsToClear;
  if (!is_small) {
    void* grid = problem.bits ? static_cast<void*>(problem.bits) : problem.occupancy;
    clear_memory(grid, problem.batch * words * sizeof(Word), launch);
  }
  launch_kernel(mark_cells, {problem.batch, kThreads}, launch,
                Job{problem, is_small ? int(words) : 0});
}

}  // namespace edge3d
