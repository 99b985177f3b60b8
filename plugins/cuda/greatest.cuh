// The few greatest of many values, for several keys at once, by a block with a warp for each key.
//
// Of 32 groups' maxima, the one of a rank is at most the value of that rank. Few values exceed it,
// and only those are sorted.
#pragma once

#include "cuda/collective.cuh"

namespace edge3d {

// It lives in shared memory.
template <int Keys>
class BlockGreatest {
 public:
  using Values = float[Keys];

  // `for_each(use)` calls use(values) for this thread's share. A rank is below 32.
  template <class ForEach>
  __device__ void find(int rank, const ForEach& for_each) {
    find_bounds(rank, for_each);
    while (!sort_those_above(rank, for_each)) {
    }
  }

  // Minus infinity where there are too few values.
  __device__ float of_rank(int key, int rank) const { return falling_[key][rank]; }

 private:
  static constexpr int kCapacity = 256;

  template <class ForEach>
  __device__ void find_bounds(int rank, const ForEach& for_each) {
    const int key = warp_index();
    if (key < Keys) maxima_[key][lane_index()] = to_ordered(-kInfinity);
    if (threadIdx.x < Keys) found_[threadIdx.x] = 0;
    Values own;
#pragma unroll
    for (float& value : own) value = -kInfinity;
    for_each([&](const Values& values) {
#pragma unroll
      for (int k = 0; k < Keys; ++k) own[k] = fmaxf(own[k], values[k]);
    });
    __syncthreads();
#pragma unroll
    for (int k = 0; k < Keys; ++k) atomicMax(&maxima_[k][lane_index()], to_ordered(own[k]));
    __syncthreads();
    if (key < Keys) sort(key, maxima_[key], kWarp, rank);
    __syncthreads();
  }

  // Returns whether they all fitted. If not, those that did have raised the bound.
  template <class ForEach>
  __device__ bool sort_those_above(int rank, const ForEach& for_each) {
    Values bounds;
#pragma unroll
    for (int k = 0; k < Keys; ++k) bounds[k] = falling_[k][rank];
    for_each([&](const Values& values) {
#pragma unroll
      for (int k = 0; k < Keys; ++k) {
        if (!(values[k] > bounds[k])) continue;
        const int at = atomicAdd(found_ + k, 1);
        if (at < kCapacity) above_[k][at] = to_ordered(values[k]);
      }
    });
    __syncthreads();
    const int key = warp_index();
    const bool fitted = !warp_any(lane_index() < Keys && found_[lane_index()] > kCapacity);
    if (key < Keys) {
      if (lane_index() < rank) falling_[key][lane_index()] = falling_[key][rank];
      __syncwarp();
      sort(key, above_[key], lesser(found_[key], +kCapacity), rank);
    }
    __syncthreads();
    if (fitted) return true;
    if (threadIdx.x < Keys) found_[threadIdx.x] = 0;
    __syncthreads();
    return false;
  }

  // A value's place is the number of those ahead of it.
  __device__ void sort(int key, const int32_t* values, int count, int rank) {
    for (int i = lane_index(); i < count; i += kWarp) {
      const int32_t mine = values[i];
      int place = 0;
#pragma unroll 8
      for (int other = 0; other < count; ++other) place += values[other] > mine - (other < i);
      if (place <= rank) falling_[key][place] = from_ordered(mine);
    }
  }

  alignas(16) int32_t maxima_[Keys][kWarp];
  alignas(16) int32_t above_[Keys][kCapacity];
  float falling_[Keys][kWarp];
  int found_[Keys];
};

}  // namespace edge3d
