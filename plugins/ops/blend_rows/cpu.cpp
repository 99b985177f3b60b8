#include "cpu/simd.h"
#include "ops/blend_rows/blend_rows.h"

namespace edge3d {

template <>
void blend_rows_cpu<kIsa>(const BlendRowsProblem& problem, const Threads& threads) {
  const int channels = problem.channels, k = problem.k;
  threads.for_each(problem.rows, k * (3 + 0.05 * channels), [&](int64_t row) {
    float* __restrict output = problem.output + row * channels;
    for (int n = 0; n < k; ++n) {
      const float *values = problem.neighbour(row, n), weight = problem.weights[row * k + n];
      for (int c = 0; c < channels; ++c) output[c] = (n ? output[c] : 0) + values[c] * weight;
    }
  });
}

}  // namespace edge3d
