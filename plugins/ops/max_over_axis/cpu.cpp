#include <algorithm>

#include "cpu/simd.h"
#include "ops/max_over_axis/max_over_axis.h"

namespace edge3d {
namespace {

float greatest_of(const float* values, int count) {
  Floats most[2] = {splat(-kInfinity), splat(-kInfinity)};
  int i = 0;
  for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
    for (int v = 0; v < 2; ++v) most[v] = greater(load(values + i + v * kLanes), most[v]);
  }
  float result = greatest_lane(greater(most[0], most[1]));
  for (; i < count; ++i) result = greater(values[i], result);
  return result;
}

void greatest_of_rows(const float* __restrict rows, int count, int width, float* __restrict most) {
  std::fill_n(most, width, -kInfinity);
  for (int row = 0; row < count; ++row, rows += width) {
    for (int i = 0; i < width; ++i) most[i] = greater(rows[i], most[i]);
  }
}

}  // namespace

template <>
void max_over_axis_cpu<kIsa>(const MaxOverAxisProblem& problem, const Threads& threads) {
  const int64_t size = int64_t(problem.length) * problem.inner;
  threads.for_each(problem.outer, 2 + 0.1 * size, [&](int64_t i) {
    const float* input = problem.input + i * size;
    if (problem.inner == 1) {
      problem.output[i] = greatest_of(input, problem.length);
    } else {
      greatest_of_rows(input, problem.length, problem.inner, problem.output + i * problem.inner);
    }
  });
}

}  // namespace edge3d
