// A lane is a row. One warp would take microseconds over the steps in turn, so a block's warps
// share out each wave: the steps whose operands are ready.
#include <algorithm>

#include "cuda/collective.cuh"
#include "ops/row_arithmetic/row_arithmetic.h"

namespace edge3d {
namespace {

constexpr int kWarps = 16;
constexpr int kMaxSteps = RowProgram::kMaxSteps;

struct alignas(8) Task {
  RowProgram::Step step;
  uint8_t makes;
  uint16_t wave;
};

struct Job : RowArithmeticProblem {
  int task_count, waves;
  Task tasks[kMaxSteps];  // Wave by wave.
  float constants[kMaxSteps];
  int input_widths[kMaxTensors], output_widths[kMaxTensors];
};

Job job_for(const RowProgram& program, const RowArithmeticProblem& problem) {
  Job job{problem, program.step_count, 0, {}, {}, {}, {}};
  for (int i = 0; i < program.step_count; ++i) {
    const RowProgram::Step step = program.steps[i];
    int wave = 0;
    const auto needs = [&](int value) { wave = greater(wave, job.tasks[value].wave + 1); };
    if (step.kind > RowProgram::kConstant) needs(step.a), needs(step.b), needs(step.c);
    if (step.kind == RowProgram::kStore) needs(step.c);
    job.tasks[i] = {step, uint8_t(i), uint16_t(wave)};
    job.waves = greater(job.waves, wave + 1);
  }
  std::stable_sort(job.tasks, job.tasks + job.task_count,
                   [](const Task& a, const Task& b) { return a.wave < b.wave; });
  std::copy_n(program.constants, kMaxSteps, job.constants);
  std::copy_n(program.input_widths, kMaxTensors, job.input_widths);
  std::copy_n(program.output_widths, kMaxTensors, job.output_widths);
  return job;
}

__global__ void __launch_bounds__(kWarps* kWarp) run_program(const Job job) {
  __shared__ float values[kMaxSteps][kWarp];
  const int lane = lane_index();
  const int64_t row = lesser(int64_t(blockIdx.x) * kWarp + lane, job.rows - 1);
  const bool exists = int64_t(blockIdx.x) * kWarp + lane < job.rows;
  // Lane n fetches the warp's task n, so that no step waits for its own description.
  const int own = lane * kWarps + warp_index();
  const Task fetched = own < job.task_count ? job.tasks[own] : Task{{}, 0, kMaxSteps};
  int64_t packed;
  memcpy(&packed, &fetched, sizeof packed);
  const auto task_number = [&](int n) {
    const int64_t bits = __shfl_sync(kAllLanes, packed, n);
    Task task;
    memcpy(&task, &bits, sizeof task);
    return task;
  };

  int done = 0;
  Task task = task_number(0);
  for (int wave = 0; wave < job.waves; ++wave) {
    for (; task.wave == wave; task = task_number(++done)) {
      const RowProgram::Step step = task.step;
      float& made = values[task.makes][lane];
      if (step.kind == RowProgram::kLoad) {
        made = job.inputs[step.a][row * job.input_widths[step.a] + step.b];
      } else if (step.kind == RowProgram::kStore) {
        made = values[step.c][lane];
        if (exists) job.outputs[step.a][row * job.output_widths[step.a] + step.b] = made;
      } else if (step.kind == RowProgram::kConstant) {
        made = job.constants[step.a];
      } else {
        const float a = values[step.a][lane], b = values[step.b][lane], c = values[step.c][lane];
        with_function(step.kind, [&](auto function) { made = function(a, b, c); });
      }
    }
    __syncthreads();
  }
}

}  // namespace

void row_arithmetic_cuda(const RowProgram& program, const RowArithmeticProblem& problem,
                         const CudaLaunch& launch) {
  launch_kernel(run_program, {ceil_div(problem.rows, kWarp), kWarps * kWarp}, launch,
                job_for(program, problem));
}

}  // namespace edge3d
