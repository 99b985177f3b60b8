#include <algorithm>

#include "ops/birds_eye/birds_eye.h"
#include "ops/voxelize/mark_bits.h"

namespace edge3d {
namespace {

void mark_columns(const BirdsEyeProblem problem, const Point* points, Word* grid) {
  std::fill_n(grid, problem.item_size(), 0);
  mark_bits(points, problem.count, grid, [&](const Xyz<Floats>& p) {
    const auto index = [](Floats v, int size) {
      return __builtin_convertvector(clamped(v, Floats{}, splat(float(size - 1))), Ints);
    };
    const Xyz<Floats> at = problem.position(p);
    const Xyz<int> shape = problem.shape;
    const Ints column = index(at.x, shape.x) * shape.y + index(at.y, shape.y);
    const Ints slice = index(at.z, shape.z);
    return Marks{column * problem.words() + (slice >> 5), (Words)(problem.contains(at) & 1)
                                                              << (Words)(slice & 31)};
  });
}

// Clearing the floats takes far longer than finding the few that are set.
void mark_floats(const BirdsEyeProblem problem, const Point* points, float* occupancy) {
  std::fill_n(occupancy, problem.item_size(), 0.0f);
  for (int i = 0; i < problem.count; ++i) {
    if (const int cell = problem.occupied_by(points[i]); cell >= 0) occupancy[cell] = 1;
  }
}

}  // namespace

template <>
void birds_eye_cpu<kIsa>(const BirdsEyeProblem& problem, const Threads& threads) {
  const int size = problem.item_size();
  threads.for_each(problem.batch, 1.5 * problem.count + 0.2 * size, [&](int64_t item) {
    const Point* points = problem.points + item * problem.count;
    problem.bits ? mark_columns(problem, points, problem.bits + item * size)
                 : mark_floats(problem, points, problem.occupancy + item * size);
  });
}

}  // namespace edge3d
