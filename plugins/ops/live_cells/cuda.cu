#include "cuda/collective.cuh"
#include "ops/live_cells/live_cells.h"

namespace edge3d {
namespace {

// Both kernels have a thread for each cell.
struct Job : LiveCellsProblem {
  int parts;    // Blocks for each batch item.
  int* counts;  // Of live cells, in each block.

  __device__ int64_t item() const { return blockIdx.x / parts; }
  __device__ int part() const { return blockIdx.x % parts; }
  __device__ int cell() const { return part() * kCellsPerCudaBlock + threadIdx.x; }
  __device__ int32_t* rows() const { return output + 2 * item() * outputs(); }
};

__device__ bool is_live(const Job& job, int cell) {
  const Place first = job.first_pixel(cell);
  Word any = 0;
  const ConvAxis* axes = job.axes;
  const Word* input = job.item_input(job.item());
#pragma unroll 1
  for (int d = 0; d < axes[0].kernel; ++d) {
#pragma unroll 1
    for (int h = 0; h < axes[1].kernel; ++h) {
#pragma unroll 1
      for (int w = 0; w < axes[2].kernel; ++w) {
        const Place pixel =
            first + Place{d * axes[0].dilation, h * axes[1].dilation, w * axes[2].dilation};
        if (!job.is_inside(pixel)) {
          any |= job.padding_is_live;
          continue;
        }
        const Word* words = input + job.index_of(pixel) * job.pixel_words();
#pragma unroll 1
        for (int i = 0; i < job.pixel_words(); ++i) any |= words[i] ^ job.blank();
      }
    }
  }
  return any != 0;
}

// Numbers the live cells within each block.
__global__ void count_cells(const Job job) {
  const bool exists = job.cell() < job.outputs(), live = exists && is_live(job, job.cell());
  const Scan scan = block_scan(live);
  if (exists) {
    job.rows()[job.cell()] = live ? scan.before : -1;
    job.rows()[job.outputs() + job.cell()] = -1;
  }
  if (threadIdx.x == 0) job.counts[blockIdx.x] = scan.total;
}

// Adds those of the blocks before.
__global__ void list_cells(const Job job) {
  const int in_part = job.cell() < job.outputs() ? job.rows()[job.cell()] : -1;
  int share = 0;
  for (int part = threadIdx.x; part < job.part(); part += blockDim.x)
    share += job.counts[job.item() * job.parts + part];
  const int before = block_sum(share);
  if (in_part < 0) return;
  const int row = job.rows()[job.cell()] = before + in_part;
  job.rows()[job.outputs() + row] = job.cell();
}

}  // namespace

void live_cells_cuda(const LiveCellsProblem& problem, const CudaLaunch& launch) {
  const Job job{problem, ceil_div(problem.outputs(), kCellsPerCudaBlock),
                static_cast<int*>(launch.workspace)};
  const Grid grid{int64_t(problem.batch) * job.parts, kCellsPerCudaBlock};
  launch_kernel(count_cells, grid, launch, job);
  launch_kernel(list_cells, grid, launch, job);
}

}  // namespace edge3d
