// From the order in which a block took its cloud's points to the operator's outputs.
#pragma once

#include "cuda/collective.cuh"
#include "ops/fps/fps.h"

namespace edge3d {
namespace {

struct FpsJob {
  FpsProblem problem;
  int32_t* orders;   // [batch, samples]
  int32_t* scratch;  // [batch, stride], an int for each point.
  int stride;

  __device__ const Point* points() const {
    return problem.points + int64_t(blockIdx.x) * problem.count;
  }
  __device__ int32_t* order() const { return orders + int64_t(blockIdx.x) * problem.samples; }
  __device__ int32_t* own_scratch() const { return scratch + int64_t(blockIdx.x) * stride; }
};

// Writes the points for which keeps(index) holds, and then absent ones.
template <class Keeps>
__device__ void write_kept(const FpsJob& job, const Keeps& keeps) {
  constexpr int kPerThread = 4;
  const int count = job.problem.count;
  Point* kept = job.problem.kept + int64_t(blockIdx.x) * job.problem.samples;
  int written = 0;
  for (int start = 0; start < count; start += kPerThread * blockDim.x) {
    const int first = start + kPerThread * threadIdx.x;
    Word own = 0;
#pragma unroll
    for (int n = 0; n < kPerThread; ++n) own |= Word{keeps(lesser(first + n, count - 1))} << n;
    own &= low_bits(greater(count - first, 0));
    const Scan scan = block_scan(__popc(own));
#pragma unroll
    for (int n = 0; n < kPerThread; ++n) {
      if (own >> n & 1)
        kept[written + scan.before + __popc(own & low_bits(n))] = job.points()[first + n];
    }
    written += scan.total;
  }
  for (int slot = written + threadIdx.x; slot < job.problem.samples; slot += blockDim.x)
    kept[slot] = {kNaN, kNaN, kNaN};
}

__device__ void write_outputs(const FpsJob& job, int taken) {
  const FpsProblem& problem = job.problem;
  __syncthreads();
  if (!problem.kept) {
#pragma unroll 4
    for (int slot = threadIdx.x; slot < problem.samples; slot += blockDim.x)
      problem.write_sample(blockIdx.x, slot, job.order(), taken);
    return;
  }
  int32_t* is_taken = job.own_scratch();
  for (int i = threadIdx.x; i < problem.count; i += blockDim.x) is_taken[i] = false;
  __syncthreads();
  for (int slot = threadIdx.x; slot < taken; slot += blockDim.x) is_taken[job.order()[slot]] = true;
  __syncthreads();
  write_kept(job, [&](int i) { return is_taken[i] != 0; });
}

}  // namespace
}  // namespace edge3d
