#include "core/workspace.h"
#include "cuda/collective.cuh"
#include "ops/find_peaks/find_peaks.h"

namespace edge3d {
namespace {

constexpr int kThreads = 256;

struct alignas(8) Peak {
  float height;
  int32_t index;
};

struct Lists {
  Lists(int64_t batch, int64_t cells, Workspace& workspace)
      : counts(workspace.take<int>(batch)), peaks(workspace.take<Peak>(batch * cells)) {}

  int* counts;
  Peak* peaks;  // [batch, cells], in any order.
};

struct Job : FindPeaksProblem, Lists {
  int parts;  // Blocks for each batch item.

  __device__ int64_t item() const { return blockIdx.x / parts; }
  __device__ int thread_in_item() const { return blockIdx.x % parts * kThreads + threadIdx.x; }
  __device__ Peak* own_peaks() const { return peaks + item() * cells(); }
};

// A thread for each cell.
__global__ void list_peaks(const Job job) {
  const float* heat = job.maps_of(job.item());
  const int index = job.thread_in_item();
  if (index < job.cells() && job.is_peak(heat, index))
    job.own_peaks()[atomicAdd(job.counts + job.item(), 1)] = {heat[index], index};
}

// A warp for each peak, whose slot is the number of those that precede it. Counting stops at k, so
// a low peak costs little.
__global__ void rank_peaks(const Job job) {
  constexpr int kInFlight = 8;
  const Peak* peaks = job.own_peaks();
  const int count = job.counts[job.item()], warps = job.parts * (kThreads / kWarp);
  for (int i = job.thread_in_item() / kWarp; i < greater(count, job.k); i += warps) {
    if (i >= count) {
      job.write(job.item(), i, -1, lane_index(), kWarp);
      continue;
    }
    const Peak mine = peaks[i];
    int slot = 0;
    for (int start = 0; start < count && slot < job.k; start += kInFlight * kWarp) {
      int ahead = 0;
#pragma unroll
      for (int n = 0; n < kInFlight; ++n) {
        const int at = start + n * kWarp + lane_index();
        const Peak other = peaks[at < count ? at : i];
        ahead += (other.height > mine.height) |
                 ((other.height == mine.height) & (other.index < mine.index));
      }
      slot += warp_sum(ahead);
    }
    if (slot < job.k) job.write(job.item(), slot, mine.index, lane_index(), kWarp);
  }
}

}  // namespace

size_t find_peaks_cuda_workspace(int64_t batch, int64_t cells) {
  Workspace workspace;
  Lists(batch, cells, workspace);
  return workspace.bytes();
}

void find_peaks_cuda(const FindPeaksProblem& problem, const CudaLaunch& launch) {
  const int64_t batch = problem.batch;
  Workspace workspace(launch.workspace);
  Job job{problem, {batch, problem.cells(), workspace}, ceil_div(problem.cells(), kThreads)};
  clear_memory(job.counts, batch * sizeof(int), launch);
  launch_kernel(list_peaks, {batch * job.parts, kThreads}, launch, job);
  job.parts = ceil_div(2 * multiprocessor_count(), batch);
  launch_kernel(rank_peaks, {batch * job.parts, kThreads}, launch, job);
}

}  // namespace edge3d
