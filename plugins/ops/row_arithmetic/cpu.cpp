#include "cpu/scratch.h"
#include "cpu/simd.h"
#include "ops/row_arithmetic/row_arithmetic.h"

namespace edge3d {

template <>
void row_arithmetic_cpu<kIsa>(const RowProgram& program, const RowArithmeticProblem& problem,
                              const Threads& threads) {
  constexpr int kRows = 64;
  threads.for_each(ceil_div(problem.rows, kRows), 100.0 * program.step_count, [&](int64_t block) {
    thread_local Scratch<float[kRows]> scratch;
    const int64_t first = block * kRows;
    const int count = int(lesser<int64_t>(kRows, problem.rows - first));
    run_rows<kRows>(program, problem, first, count, scratch.reserve(program.step_count));
  });
}

}  // namespace edge3d
