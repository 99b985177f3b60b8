// From the order in which a block took its cloud's points to the operator's outputs.
#pragma once

#include "ops/fps/cuda/kept.cuh"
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
  __device__ Point* kept() const { return problem.kept + int64_t(blockIdx.x) * problem.samples; }
  __device__ int32_t* order() const { return orders + int64_t(blockIdx.x) * problem.samples; }
  __device__ int32_t* own_scratch() const { return scratch + int64_t(blockIdx.x) * stride; }
};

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
  write_kept(job.points(), problem.count, job.kept(), problem.samples,
             [&](int i) { return is_taken[i] != 0; });
}

}  // namespace
}  // namespace edge3d
