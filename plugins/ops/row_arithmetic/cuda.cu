#include "cuda/collective.cuh"
#include "ops/row_arithmetic/row_arithmetic.h"

namespace edge3d {
namespace {

struct Job {
  RowProgram program;
  RowArithmeticProblem problem;
};

// A thread for each row.
__global__ void run_program(const Job job) {
  float values[RowProgram::kMaxSteps][1];
  if (thread_in_grid() < job.problem.rows)
    run_rows<1>(job.program, job.problem, thread_in_grid(), 1, values);
}

}  // namespace

void row_arithmetic_cuda(const RowProgram& program, const RowArithmeticProblem& problem,
                         const CudaLaunch& launch) {
  launch_kernel(run_program, {ceil_div(problem.rows, kWarp), kWarp}, launch, Job{program, problem});
}

}  // namespace edge3d
