#include <algorithm>

#include "cpu/scratch.h"
#include "ops/voxelize/mark_bits.h"
#include "ops/voxelize/voxelize.h"

namespace edge3d {
namespace {

void mark_cells(const VoxelizeProblem& problem, const Point* points, Word* grid) {
  const GridFrame frame(problem, bounding_box(points, problem.count));
  const int size = problem.size, row_words = problem.row_words();
  std::fill_n(grid, problem.grid_words(), 0);
  mark_bits(points, problem.count, grid, [&](const Xyz<Floats>& p) {
    const Xyz<Floats> offset = frame.offset(p);
    const auto index = [&](Floats v) { return __builtin_convertvector(frame.cell(v), Ints); };
    const Ints z = index(offset.z);
    return Marks{(index(offset.x) * size + index(offset.y)) * row_words + (z >> 5),
                 (Words)(frame.contains(offset) & 1) << (Words)(z & 31)};
  });
}

void expand_to_floats(const VoxelizeProblem& problem, const Word* grid, float* occupancy) {
  const int size = problem.size;
  for (int row = 0; row < size * size; ++row, grid += problem.row_words(), occupancy += size) {
    const auto bits_from = [&](int z) { return grid[z / kWordBits] >> (z % kWordBits); };
    int z = 0;
    for (; z + kLanes <= size; z += kLanes) {
      store(occupancy + z, from_bits(bits_from(z)) ? splat(1.0f) : Floats{});
    }
    for (; z < size; ++z) occupancy[z] = bits_from(z) & 1;
  }
}

}  // namespace

template <>
void voxelize_cpu<kIsa>(const VoxelizeProblem& problem, const Threads& threads) {
  const int64_t cells = int64_t(problem.size) * problem.size * problem.size;
  const double nanoseconds = 2.0 * problem.count + cells * (problem.bits ? 0.005 : 0.1);
  threads.for_each(problem.batch, nanoseconds, [&](int64_t item) {
    const Point* points = problem.points + item * problem.count;
    if (problem.bits)
      return mark_cells(problem, points, problem.bits + item * problem.grid_words());
    thread_local Scratch<Word> scratch;
    Word* grid = scratch.reserve(problem.grid_words());
    mark_cells(problem, points, grid);
    expand_to_floats(problem, grid, problem.occupancy + item * cells);
  });
}

}  // namespace edge3d
