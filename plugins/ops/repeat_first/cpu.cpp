#include <algorithm>
#include <ranges>

#include "cpu/simd.h"
#include "ops/repeat_first/repeat_first.h"

namespace edge3d {

template <>
void repeat_first_cpu<kIsa>(const RepeatFirstProblem& problem, const Threads& threads) {
  const int samples = problem.samples;
  threads.for_each(problem.batch, samples, [&](int64_t item) {
    const auto is_new = [&](int sample) { return !problem.is_copy(item, sample); };
    const auto numbers = std::views::iota(0, samples);
    const int kept = is_new(samples - 1)
                         ? samples
                         : int(std::ranges::partition_point(numbers, is_new) - numbers.begin());
    const int64_t* indices = problem.indices + item * samples;
    std::fill_n(std::copy_n(indices, kept, problem.output + item * samples), samples - kept,
                *indices);
  });
}

}  // namespace edge3d
