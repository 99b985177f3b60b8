#include "cuda/collective.cuh"
#include "ops/scatter_cells/scatter_cells.h"

namespace edge3d {
namespace {

__device__ float value_of(const EdgeLayer& layer, const float* row, int channel) {
  if (!layer.weights) return row[channel];
  const float* weights =
      layer.weights + channel / kPanel * layer.channels * kPanel + channel % kPanel;
  float sum = layer.bias[channel];
  for (int c = 0; c < layer.channels; ++c) sum = fmaf(row[c], weights[c * kPanel], sum);
  return sum;
}

// A thread for each value of the output.
__global__ void write_map(const ScatterCellsProblem problem) {
  const int64_t index = thread_in_grid(), plane = index / problem.live.cells;
  const int64_t item = plane / problem.layer.out_channels;
  if (item >= problem.batch) return;
  const int channel = int(plane % problem.layer.out_channels);
  const int row = problem.live.row_of(item, int(index % problem.live.cells));
  problem.output[index] =
      row < 0 ? problem.empty[channel] : value_of(problem.layer, problem.row(item, row), channel);
}

}  // namespace

void scatter_cells_cuda(const ScatterCellsProblem& problem, const CudaLaunch& launch) {
  const int64_t values = int64_t(problem.batch) * problem.layer.out_channels * problem.live.cells;
  launch_kernel(write_map, grid_of_threads(values), launch, problem);
}

}  // namespace edge3d
