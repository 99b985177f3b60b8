#include "cpu/simd.h"
#include "ops/interpolate/interpolate.h"

namespace edge3d {

template <>
void interpolate_cpu<kIsa>(const InterpolateProblem& problem, const Threads& threads) {
  const int channels = problem.channels;
  threads.for_each(int64_t(problem.batch) * problem.query_count, 10 + 0.1 * channels,
                   [&](int64_t row) {
                     const Blend blend(problem, row);
                     float* __restrict output = problem.output + row * channels;
                     for (int c = 0; c < channels; ++c) output[c] = blend(c);
                   });
}

}  // namespace edge3d
