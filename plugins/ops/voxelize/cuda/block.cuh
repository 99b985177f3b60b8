// What a block does to its points, which are a whole object or a part of a sweep.
#pragma once

#include "cuda/collective.cuh"
#include "ops/voxelize/voxelize.h"

namespace edge3d {
namespace {

// Many points meet in each word of a small grid, so a block marks its own copy first.
constexpr int kMaxStagedWords = 1 << 13;

// Calls mark(row, z) for each point that is in the grid.
template <class Mark>
__device__ void for_each_cell(const VoxelizeProblem& problem, const Point* points, int count,
                              const Box& box, const Mark& mark) {
  const GridFrame frame(problem, box);
  for_each_point(points, count, [&](const Point& p, int) {
    const Point offset = frame.offset(p);
    if (!frame.contains(offset)) return;
    mark(int(frame.cell(offset.x)) * problem.size + int(frame.cell(offset.y)),
         int(frame.cell(offset.z)));
  });
}

__device__ inline void set_bit(const VoxelizeProblem& problem, Word* grid, int row, Word z) {
  atomicOr(grid + row * problem.row_words() + z / kWordBits, Word{1} << z % kWordBits);
}

// The points' grid, in dynamic shared memory.
__device__ inline const Word* staged_grid(const VoxelizeProblem& problem, const Point* points,
                                          int count, const Box& box) {
  Word* staged = dynamic_shared<Word>();
  for (int i = threadIdx.x; i < problem.grid_words(); i += blockDim.x) staged[i] = 0;
  __syncthreads();
  for_each_cell(problem, points, count, box,
                [&](int row, int z) { set_bit(problem, staged, row, z); });
  __syncthreads();
  return staged;
}

}  // namespace
}  // namespace edge3d
