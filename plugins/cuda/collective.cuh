// Work that the threads of a warp or a block do together. All of them must make each call.
#pragma once

#include "core/points.h"
#include "cuda/device.cuh"

namespace edge3d {

constexpr int kWarp = 32;
constexpr unsigned kAllLanes = 0xffffffff;

__device__ inline int lane_index() { return threadIdx.x % kWarp; }
__device__ inline int warp_index() { return threadIdx.x / kWarp; }
__device__ inline int warp_count() { return blockDim.x / kWarp; }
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

__device__ inline int warp_min(int value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_min_sync(kAllLanes, value);
#else
  return ~warp_max(~value);
#endif
}

__device__ inline int warp_sum(int value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_add_sync(kAllLanes, value);
#else
  return warp_reduce(value, [](int a, int b) { return a + b; });
#endif
}

__device__ inline bool warp_any(bool vote) { return __ballot_sync(kAllLanes, vote) != 0; }

// The lowest lane that votes yes, or -1.
__device__ inline int first_lane(bool vote) { return __ffs(__ballot_sync(kAllLanes, vote)) - 1; }

__device__ inline Point point_of_lane(const Point& p, int lane) {
  return {__shfl_sync(kAllLanes, p.x, lane), __shfl_sync(kAllLanes, p.y, lane),
          __shfl_sync(kAllLanes, p.z, lane)};
}

// Integers in the order of the floats, since one instruction reduces only integers.
__device__ inline int32_t to_ordered(float value) {
  return bits_of(value) ^ (bits_of(value) >> 31 & INT32_MAX);
}
__device__ inline float from_ordered(int32_t key) {
  return float_of(key ^ (key >> 31 & INT32_MAX));
}

__device__ inline Box warp_box(const Box& box) {
  const auto most = [](float v) { return from_ordered(warp_max(to_ordered(v))); };
  return {{-most(-box.low.x), -most(-box.low.y), -most(-box.low.z)},
          {most(box.high.x), most(box.high.y), most(box.high.z)}};
}

// Between two calls of any one of these three, there must be a barrier.
__device__ inline Box block_box(Box box) {
  __shared__ Point lows[kWarp], highs[kWarp];
  box = warp_box(box);
  if (lane_index() == 0) lows[warp_index()] = box.low, highs[warp_index()] = box.high;
  __syncthreads();
  const int warp = lesser(lane_index(), warp_count() - 1);
  return warp_box({lows[warp], highs[warp]});
}

__device__ inline int block_max(int value) {
  __shared__ int warp_maxima[kWarp];
  value = warp_max(value);
  if (lane_index() == 0) warp_maxima[warp_index()] = value;
  __syncthreads();
  return warp_max(warp_maxima[lesser(lane_index(), warp_count() - 1)]);
}

__device__ inline int block_sum(int value) {
  __shared__ int warp_sums[kWarp];
  value = warp_sum(value);
  if (lane_index() == 0) warp_sums[warp_index()] = value;
  __syncthreads();
  return warp_sum(lane_index() < warp_count() ? warp_sums[lane_index()] : 0);
}

// Calls use(points[i], i) once for each point, with several loads in flight in each thread. It may
// overwrite that point.
template <class Use>
__device__ void for_each_point(const Point* points, int count, const Use& use) {
  constexpr int kInFlight = 4;
  const int threads = blockDim.x;
  for (int first = threadIdx.x; first < count; first += kInFlight * threads) {
    Point loaded[kInFlight];
#pragma unroll
    for (int n = 0; n < kInFlight; ++n)
      loaded[n] = points[first + n * threads < count ? first + n * threads : first];
#pragma unroll
    for (int n = 0; n < kInFlight; ++n) {
      if (first + n * threads < count) use(loaded[n], first + n * threads);
    }
  }
}

// Of a cloud's present points.
__device__ inline Box block_bounding_box(const Point* points, int count) {
  Box box;
  for_each_point(points, count, [&](const Point& p, int) {
    if (is_present(p)) box.include({p, p});
  });
  return block_box(box);
}

struct Scan {
  int before;  // The sum over the threads before this one.
  int total;
};

__device__ inline Scan block_scan(int value) {
  __shared__ int warp_totals[kWarp];
  int through = value;
#pragma unroll
  for (int step = 1; step < kWarp; step *= 2) {
    const int other = __shfl_up_sync(kAllLanes, through, step);
    if (lane_index() >= step) through += other;
  }
  __syncthreads();  // The last call's totals have been read.
  if (lane_index() == kWarp - 1) warp_totals[warp_index()] = through;
  __syncthreads();
  const int total = lane_index() < warp_count() ? warp_totals[lane_index()] : 0;
  return {through - value + warp_sum(lane_index() < warp_index() ? total : 0), warp_sum(total)};
}

struct alignas(8) Choice {
  int32_t value, index;
};

constexpr int kChoosingThreads = 4 * kWarp;  // A warp for each scheduler.

// Finds a block's greatest value again and again, with the lowest index that has it, where indices
// rise with the warps. Turns alternate between two rows, so each needs only one barrier.
class BlockChooser {
 public:
  __device__ BlockChooser() {
    __shared__ Offers rows[2];
    rows_ = held_shared(rows);
    own_ = held_shared(rows->of_warp + warp_index());
  }

  __device__ Choice choose(const Choice& mine, int turn) const {
    const int32_t value = warp_max(mine.value);
    const int32_t index = warp_min(mine.value == value ? mine.index : INT32_MAX);
    if (lane_ == 0) own_[(turn & 1) * kWarps] = {value, index};
    __syncthreads();
    const Offers offers = rows_[turn & 1];
    const auto better = [](Choice a, Choice b) { return b.value > a.value ? b : a; };
    return better(better(offers.of_warp[0], offers.of_warp[1]),
                  better(offers.of_warp[2], offers.of_warp[3]));
  }

 private:
  static constexpr int kWarps = kChoosingThreads / kWarp;
  struct alignas(16) Offers {
    Choice of_warp[kWarps];
  };

  const Offers* rows_;
  Choice* own_;
  int lane_ = held(lane_index());
};

// The first of a thread's greatest values, as a tree of comparisons. Their indices start at
// `first`.
template <int Count>
__device__ Choice own_choice(const int32_t* values, int first) {
  if constexpr (Count == 1) {
    return {values[0], first};
  } else {
    const Choice a = own_choice<Count / 2>(values, first);
    const Choice b = own_choice<Count - Count / 2>(values + Count / 2, first + Count / 2);
    return {greater(a.value, b.value), b.value > a.value ? b.index : a.index};
  }
}

}  // namespace edge3d
