#include "cuda/collective.cuh"
#include "cuda/runs.cuh"
#include "ops/scatter_cells/scatter_cells.h"

namespace edge3d {
namespace {

constexpr int kThreads = 256;

struct Job : ScatterCellsProblem {
  int parts;  // Blocks for each batch item.
};

__device__ float value_of(const EdgeLayer& layer, const float* row, int channel) {
  if (!layer.weights) return row[channel];
  const float* weights =
      layer.weights + channel / kPanel * layer.channels * kPanel + channel % kPanel;
  float sum = layer.bias[channel];
  constexpr int kInFlight = 32;
  int c = 0;
  for (; c + kInFlight <= layer.channels; c += kInFlight) {
    const auto inputs = Run<float, kInFlight>::load(row + c, kInFlight);
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) sum = fmaf(inputs[i], weights[(c + i) * kPanel], sum);
  }
  for (; c < layer.channels; ++c) sum = fmaf(row[c], weights[c * kPanel], sum);
  return sum;
}

// A thread fills an empty cell, and a panel's worth of threads share each live one.
__global__ void __launch_bounds__(kThreads) write_map(const Job job) {
  const int item = blockIdx.x / job.parts, cells = job.live.cells;
  const int thread = blockIdx.x % job.parts * kThreads + threadIdx.x,
            threads = job.parts * kThreads;
  float* planes = job.output + int64_t(item) * job.layer.out_channels * cells;
  for (int row = thread / kPanel; row < cells; row += threads / kPanel) {
    const int cell = job.live.cell_of(item, row);
    if (cell < 0) break;
    for (int channel = thread % kPanel; channel < job.layer.out_channels; channel += kPanel)
      planes[channel * cells + cell] = value_of(job.layer, job.row(item, row), channel);
  }
  // From the far end, where threads have the fewest live cells.
  for (int cell = threads - 1 - thread; cell < cells; cell += threads) {
    if (job.live.row_of(item, cell) >= 0) continue;
#pragma unroll 4
    for (int channel = 0; channel < job.layer.out_channels; ++channel)
      planes[channel * cells + cell] = job.empty[channel];
  }
}

}  // namespace

void scatter_cells_cuda(const ScatterCellsProblem& problem, const CudaLaunch& launch) {
  const int parts = lesser(ceil_div(problem.live.cells, kThreads / kPanel),
                           ceil_div(4 * multiprocessor_count(), problem.batch));
  launch_kernel(write_map, {int64_t(problem.batch) * parts, kThreads}, launch, Job{problem, parts});
}

}  // namespace edge3d
