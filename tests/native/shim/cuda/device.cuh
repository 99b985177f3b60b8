// Stands in for plugins/cuda/device.cuh and for CUDA's built-ins, so that the kernels' own source
// runs on the host. Warp operations follow the PTX manual. The chip it plays has two
// multiprocessors and 1-bit tensor cores.
#pragma once

#include <bit>
#include <cmath>
#include <cstring>

#include "core/error.h"
#include "core/operator.h"
#include "fibers.h"

#define __CUDA_ARCH__ 800
#define __device__
#define __global__
#define __launch_bounds__(...)
#define __shared__ static  // Right while blocks run one after another.

using shim::blockDim, shim::blockIdx, shim::gridDim, shim::threadIdx;

namespace shim {

template <class T>
class Lanes {
 public:
  Lanes(unsigned mask, const T& mine) {
    static_assert(sizeof(T) <= sizeof(LaneBytes));
    edge3d::require(mask == ~0u, "the shim runs only whole warps");
    LaneBytes bytes;
    std::memcpy(&bytes, &mine, sizeof mine);
    lanes_ = exchange_in_warp(bytes);
  }

  T operator[](int lane) const {
    T value;
    std::memcpy(&value, lanes_ + lane, sizeof value);
    return value;
  }

 private:
  const LaneBytes* lanes_;
};

inline int lane() { return threadIdx.x % 32; }

}  // namespace shim

inline void __syncthreads() { shim::sync_block(); }
inline int __popc(unsigned word) { return std::popcount(word); }
inline int __ffs(unsigned word) { return __builtin_ffs(word); }

inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return unsigned((uint64_t{high} << 32 | low) >> (shift & 31));
}

inline unsigned atomicOr(unsigned* word, unsigned bits) {
  return __atomic_fetch_or(word, bits, __ATOMIC_RELAXED);
}
inline int atomicAdd(int* sum, int value) {
  return __atomic_fetch_add(sum, value, __ATOMIC_RELAXED);
}

template <class T>
T __shfl_sync(unsigned mask, T value, int source) {
  return shim::Lanes(mask, value)[source & 31];
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int flip) {
  return __shfl_sync(mask, value, shim::lane() ^ flip);
}

template <class T>
T __shfl_up_sync(unsigned mask, T value, int step) {
  return __shfl_sync(mask, value, shim::lane() < step ? shim::lane() : shim::lane() - step);
}

inline unsigned __ballot_sync(unsigned mask, bool vote) {
  const shim::Lanes votes(mask, vote);
  unsigned bits = 0;
  for (int lane = 0; lane < 32; ++lane) bits |= unsigned{votes[lane]} << lane;
  return bits;
}

inline int __reduce_max_sync(unsigned mask, int value) {
  const shim::Lanes values(mask, value);
  for (int lane = 0; lane < 32; ++lane) value = std::max(value, values[lane]);
  return value;
}

namespace edge3d {

struct Grid {
  int64_t blocks;
  int threads;
  size_t shared_bytes = 0;
};

inline int multiprocessor_count() { return 2; }

template <class Argument>
void launch_kernel(void (*kernel)(Argument), Grid grid, const CudaLaunch&, Argument argument,
                   bool cooperative = false) {
  static_assert(sizeof argument <= 4096);
  require(grid.blocks >= 1 && 32 <= grid.threads && grid.threads <= 1024 &&
              grid.threads % 32 == 0 && grid.shared_bytes <= 48 << 10 &&
              (!cooperative || grid.blocks <= multiprocessor_count()),
          "CUDA would refuse this launch");
  shim::run_grid(int(grid.blocks), grid.threads, grid.shared_bytes, cooperative,
                 [&] { kernel(argument); });
}

inline void clear_memory(void* data, size_t bytes, const CudaLaunch&) {
  std::memset(data, 0, bytes);
}

template <class Argument>
bool has_binary_mma(void (*)(Argument)) {
  return true;
}

template <class T>
T* dynamic_shared() {
  return static_cast<T*>(shim::dynamic_shared_memory());
}

inline void sync_grid() { shim::sync_grid(); }

// mma.m16n8k256 on .b1. With group = lane / 4 and member = lane % 4, the manual places
//   a[i] at row group + 8 * (i % 2), columns from 32 * member + 128 * (i / 2),
//   b[i] at column group, rows from 32 * member + 128 * i, and
//   c[i] at row group + 8 * (i / 2), column 2 * member + i % 2.
inline void and_popcount_mma(const Word (&a)[4], const Word (&b)[2], int (&c)[4]) {
  struct Fragments {
    Word a[4], b[2];
  };
  const shim::Lanes lanes(~0u, Fragments{{a[0], a[1], a[2], a[3]}, {b[0], b[1]}});
  for (int i = 0; i < 4; ++i) {
    const int row = shim::lane() / 4 + 8 * (i / 2), column = 2 * (shim::lane() % 4) + i % 2;
    for (int word = 0; word < 8; ++word) {
      c[i] += __popc(lanes[row % 8 * 4 + word % 4].a[row / 8 + 2 * (word / 4)] &
                     lanes[column * 4 + word % 4].b[word / 4]);
    }
  }
}

}  // namespace edge3d
