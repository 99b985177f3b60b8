// Threads find the cells of their share of the points, and one then marks them all. A sensor's
// consecutive points mostly share a cell, so little is left for it, and nothing needs an atomic.
#include <algorithm>

#include "cpu/cloud.h"
#include "cpu/scratch.h"
#include "ops/birds_eye/birds_eye.h"

namespace edge3d {
namespace {

constexpr int kSpanPoints = 16384;
constexpr int kSpansAtOnce = 16;  // Bounds the memory for a cloud of any size.

// Numbered as the bits of the packed grid.
struct CellList {
  int count;
  int32_t cells[kSpanPoints + 1];
};

void list_cells(const BirdsEyeProblem problem, const Point* points, int count, CellList& list) {
  int32_t *next = list.cells, last = -1;
  for_each_vector(points, count, [&](int, const Xyz<Floats>& p) {
    const Xyz<Floats> at = problem.position(p);
    const Ints inside = problem.contains(at);
    if (!to_bits(inside)) return;
    const auto index = [&](Floats v) {
      return __builtin_convertvector(inside ? v : Floats{}, Ints);
    };
    const Ints column = index(at.x) * problem.shape.y + index(at.y);
    int32_t cells[kLanes];
    store(cells, (column * (problem.words() * kWordBits) + index(at.z)) | ~inside);
    EDGE3D_UNROLL
    for (const int32_t cell : cells) {
      *next = cell;
      next += (cell >= 0) & (cell != last);
      last = cell;
    }
  });
  list.count = int(next - list.cells);
}

void mark_cells(const BirdsEyeProblem problem, int64_t item, const CellList& list) {
  const std::span cells(list.cells, list.count);
  if (problem.bits) {
    Word* grid = problem.bits + item * problem.item_size();
    for (const uint32_t cell : cells) grid[cell / kWordBits] |= Word{1} << cell % kWordBits;
    return;
  }
  float* planes = problem.occupancy + item * problem.item_size();
  const int height = problem.words() * kWordBits;
  for (const int cell : cells) planes[cell % height * problem.columns() + cell / height] = 1;
}

void clear_grid(const BirdsEyeProblem& problem, int64_t item) {
  const int size = problem.item_size();
  if (problem.bits) std::fill_n(problem.bits + item * size, size, 0);
  if (problem.occupancy) std::fill_n(problem.occupancy + item * size, size, 0.0f);
}

}  // namespace

template <>
void birds_eye_cpu<kIsa>(const BirdsEyeProblem& problem, const Threads& threads) {
  const int spans = ceil_div(problem.count, kSpanPoints);
  thread_local Scratch<CellList> scratch;
  CellList* lists = scratch.reserve(lesser(spans, kSpansAtOnce));
  for (int64_t item = 0; item < problem.batch; ++item) {
    clear_grid(problem, item);
    for (int done = 0; done < spans; done += kSpansAtOnce) {
      const int count = lesser(kSpansAtOnce, spans - done);
      threads.for_each(count, Threads::kTaskNanoseconds, [&](int64_t span) {
        const int first = int(done + span) * kSpanPoints;
        list_cells(problem, problem.points + item * problem.count + first,
                   lesser(kSpanPoints, problem.count - first), lists[span]);
      });
      for (const CellList& list : std::span(lists, count)) mark_cells(problem, item, list);
    }
  }
}

}  // namespace edge3d
