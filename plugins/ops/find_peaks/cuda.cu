#include "cuda/collective.cuh"
#include "ops/find_peaks/find_peaks.h"

namespace edge3d {
namespace {

struct Job {
  FindPeaksProblem problem;
  int* peaks;
};

// A block for each item. It lists the peaks, and then each one's slot is the number of those that
// precede it. Counting stops at k, so a low peak costs little.
__global__ void rank_peaks(const Job job) {
  const FindPeaksProblem& problem = job.problem;
  const int64_t item = blockIdx.x;
  const float* heat = problem.maps_of(item);
  int* peaks = job.peaks + item * problem.cells();

  int own = 0;
  for (int i = threadIdx.x; i < problem.cells(); i += blockDim.x) own += problem.is_peak(heat, i);
  const Scan scan = block_scan(own);
  for (int i = threadIdx.x, listed = 0; listed < own; i += blockDim.x) {
    if (problem.is_peak(heat, i)) peaks[scan.before + listed++] = i;
  }
  __syncthreads();

  for (int i = threadIdx.x; i < scan.total; i += blockDim.x) {
    int slot = 0;
    for (int other = 0; other < scan.total && slot < problem.k; ++other) {
      slot += problem.precedes(heat, peaks[other], peaks[i]);
    }
    if (slot < problem.k) problem.write(item, slot, peaks[i]);
  }
  for (int slot = scan.total + threadIdx.x; slot < problem.k; slot += blockDim.x) {
    problem.write(item, slot, -1);
  }
}

}  // namespace

void find_peaks_cuda(const FindPeaksProblem& problem, const CudaLaunch& launch) {
  launch_kernel(rank_peaks, {problem.batch, 512}, launch,
                Job{problem, static_cast<int*>(launch.workspace)});
}

}  // namespace edge3d
