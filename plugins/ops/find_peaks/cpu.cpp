#include <algorithm>

#include "cpu/scratch.h"
#include "cpu/simd.h"
#include "ops/find_peaks/find_peaks.h"

namespace edge3d {
namespace {

void find_in(const FindPeaksProblem& problem, int64_t item) {
  thread_local Scratch<int> scratch;
  const int cells = problem.cells();
  const float* heat = problem.maps_of(item);
  int* peaks = scratch.reserve(cells);
  int found = 0, first = 0;
  const auto consider = [&](int index) {
    if (problem.is_peak(heat, index)) peaks[found++] = index;
  };
  for (; first + kWordBits <= cells; first += kWordBits) {
    Word above = to_word([&](int i) { return load(heat + first + i) > problem.floor; });
    for (; above; above &= above - 1) consider(first + __builtin_ctz(above));
  }
  for (; first < cells; ++first) consider(first);

  const int kept = lesser(found, problem.k);
  std::partial_sort(peaks, peaks + kept, peaks + found,
                    [&](int a, int b) { return problem.precedes(heat, a, b); });
  for (int slot = 0; slot < problem.k; ++slot) {
    problem.write(item, slot, slot < kept ? peaks[slot] : -1);
  }
}

}  // namespace

template <>
void find_peaks_cpu<kIsa>(const FindPeaksProblem& problem, const Threads& threads) {
  threads.for_each(problem.batch, 0.2 * problem.cells() + 100.0 * problem.k,
                   [&](int64_t item) { find_in(problem, item); });
}

}  // namespace edge3d
