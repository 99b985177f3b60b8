// Work that the threads of a warp or a block do together. All of them must make each call.
#pragma once

#include "core/points.h"
#include "cuda/device.cuh"

namespace edge3d {

constexpr int kWarp = 32;
constexpr unsigned kAllLanes = 0xffffffff;

__device__ inline int lane_index() { return threadIdx.x % kWarp; }
__device__ inline int warp_index() { return threadIdx.x / kWarp; }
__device__ inline int64_t thread_in_grid() {
  return int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
}
__device__ inline int64_t warp_in_grid() { return thread_in_grid() / kWarp; }

inline Grid grid_of_threads(int64_t threads) { return {ceil_div(threads, 256), 256}; }
inline Grid grid_of_warps(int64_t warps) { return {ceil_div(warps, 4), 4 * kWarp}; }

template <class T, class Combine>
__device__ T warp_reduce(T value, Combine combine) {
#pragma unroll
  for (int step = kWarp / 2; step > 0; step /= 2) {
    value = combine(value, __shfl_xor_sync(kAllLanes, value, step));
  }
  return value;
}

__device__ inline int warp_max(int value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_max_sync(kAllLanes, value);
#else
  return warp_reduce(value, [](int a, int b) { return greater(a, b); });
#endif
}

__device__ inline int warp_min(int value) { return ~warp_max(~value); }

__device__ inline Box warp_box(const Box& box) {
  const auto least = [](float v) {
    return warp_reduce(v, [](float a, float b) { return lesser(a, b); });
  };
  return {{least(box.low.x), least(box.low.y), least(box.low.z)},
          {-least(-box.high.x), -least(-box.high.y), -least(-box.high.z)}};
}

// Of a cloud's present points.
__device__ inline Box block_bounding_box(const Point* points, int count) {
  __shared__ Point lows[kWarp], highs[kWarp];
  Box box;
  for (int i = threadIdx.x; i < count; i += blockDim.x) {
    const Point p = points[i];
    if (is_present(p)) box.include({p, p});
  }
  box = warp_box(box);
  if (lane_index() == 0) lows[warp_index()] = box.low, highs[warp_index()] = box.high;
  __syncthreads();
  const int warp = lane_index() % (blockDim.x / kWarp);
  return warp_box({lows[warp], highs[warp]});
}

struct Scan {
  int before;  // The sum over the threads before this one.
  int total;
};

__device__ inline Scan block_scan(int value) {
  __shared__ int warp_totals[kWarp];
  int through = value;
  for (int step = 1; step < kWarp; step *= 2) {
    const int other = __shfl_up_sync(kAllLanes, through, step);
    if (lane_index() >= step) through += other;
  }
  __syncthreads();  // The last call's totals have been read.
  if (lane_index() == kWarp - 1) warp_totals[warp_index()] = through;
  __syncthreads();
  Scan scan{through - value, 0};
  for (int warp = 0; warp < int(blockDim.x / kWarp); ++warp) {
    if (warp < warp_index()) scan.before += warp_totals[warp];
    scan.total += warp_totals[warp];
  }
  return scan;
}

}  // namespace edge3d
