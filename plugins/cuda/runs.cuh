// Adjacent values of one thread, moved 16 bytes at a time.
#pragma once

#include "cuda/device.cuh"

namespace edge3d {

template <class T, int Count>
struct alignas(Count * sizeof(T) < 16 ? Count * sizeof(T) : 16) Run {
  T values[Count];

  __device__ T& operator[](int i) { return values[i]; }
  __device__ const T& operator[](int i) const { return values[i]; }

  // These two need an aligned address.
  __device__ static Run at(const T* first) { return *reinterpret_cast<const Run*>(first); }
  __device__ void put(T* first) const { *reinterpret_cast<Run*>(first) = *this; }

  // These two take any address, and touch only the first `count` values.
  __device__ static Run load(const T* first, int count) {
    if (count >= Count && is_aligned(first)) return at(first);
    Run run;
#pragma unroll
    for (int i = 0; i < Count; ++i) run[i] = i < count ? first[i] : T{};
    return run;
  }

  __device__ void store(T* first, int count) const {
    if (count >= Count && is_aligned(first)) return put(first);
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      if (i < count) first[i] = values[i];
    }
  }

  EDGE3D_SHARED static bool is_aligned(const T* first) {
    return reinterpret_cast<uintptr_t>(first) % alignof(Run) == 0;
  }
};

}  // namespace edge3d
