#include <algorithm>

#include "cpu/cloud.h"
#include "cpu/scratch.h"
#include "ops/voxelize/voxelize.h"

namespace edge3d {
namespace {

constexpr int kChunk = 1024;

// Neighbouring points tend to share a word, and each update of it would wait for the one before.
// Taking points from several parts of the chunk in turn keeps the updates independent.
constexpr int kStreams = 4;

void mark_cells(const VoxelizeProblem& problem, const Point* points, Word* grid) {
  const GridFrame frame(problem, bounding_box(points, problem.count));
  const int size = problem.size, row_words = problem.row_words();
  std::fill_n(grid, problem.grid_words(), 0);

  for (int start = 0; start < problem.count; start += kChunk) {
    const int count = lesser(kChunk, problem.count - start);
    int32_t words[kChunk];
    Word bits[kChunk];
    for_each_vector(points + start, count, [&](int first, const Xyz<Floats>& p) {
      const Xyz<Floats> offset = frame.offset(p);
      const auto index = [&](Floats v) { return __builtin_convertvector(frame.cell(v), Ints); };
      const Ints z = index(offset.z);
      store(words + first, (index(offset.x) * size + index(offset.y)) * row_words + (z >> 5));
      store(bits + first, (Words)(frame.contains(offset) & 1) << (Words)(z & 31));
    });
    const int length = ceil_div(count, kStreams);
    for (int i = 0; i < length; ++i) {
      EDGE3D_UNROLL
      for (int stream = 0; stream < kStreams; ++stream) {
        grid[words[stream * length + i]] |= bits[stream * length + i];
      }
    }
  }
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
