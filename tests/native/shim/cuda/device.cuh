// Stands in for plugins/cuda/device.cuh and for CUDA's built-ins, so that the kernels' own source
// runs on the host. Warp operations follow the PTX manual. The chip it plays has two
// multiprocessors and Orin's tensor cores.
#pragma once

#include <bit>
#include <cmath>
#include <cstring>
#include <utility>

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
inline void __syncwarp() { shim::exchange_in_warp({}); }
inline unsigned __umulhi(unsigned a, unsigned b) { return unsigned(uint64_t{a} * b >> 32); }
inline int __popc(unsigned word) { return std::popcount(word); }
inline int __ffs(unsigned word) { return __builtin_ffs(word); }

inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return unsigned((uint64_t{high} << 32 | low) >> (shift & 31));
}

inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
  return unsigned((uint64_t{high} << 32 | low) << (shift & 31) >> 32);
}

inline int atomicMax(int* most, int value) { return std::exchange(*most, std::max(*most, value)); }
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

inline int __reduce_min_sync(unsigned mask, int value) { return ~__reduce_max_sync(mask, ~value); }

inline int __reduce_add_sync(unsigned mask, int value) {
  const shim::Lanes values(mask, value);
  int sum = 0;
  for (int lane = 0; lane < 32; ++lane) sum += values[lane];
  return sum;
}

inline unsigned __match_any_sync(unsigned mask, int value) {
  const shim::Lanes values(mask, value);
  unsigned bits = 0;
  for (int lane = 0; lane < 32; ++lane) bits |= unsigned{values[lane] == value} << lane;
  return bits;
}

namespace edge3d {

constexpr int kMaxDynamicShared = 60 << 10;

struct Grid {
  int64_t blocks;
  int threads;
  size_t shared_bytes = 0;
};

inline int multiprocessor_count() { return 2; }

template <class Argument>
void launch_kernel(void (*kernel)(Argument), Grid grid, const CudaLaunch&, Argument argument) {
  static_assert(sizeof argument <= 4096);
  require(grid.blocks >= 1 && 32 <= grid.threads && grid.threads <= 1024 &&
              grid.threads % 32 == 0 && grid.shared_bytes <= kMaxDynamicShared,
          "CUDA would refuse this launch");
  if (shim::listed_launches) return shim::listed_launches->push_back(grid.blocks);
  shim::run_grid(int(grid.blocks), grid.threads, grid.shared_bytes, [&] { kernel(argument); });
}

inline void clear_memory(void* data, size_t bytes, const CudaLaunch&) {
  if (shim::listed_launches) return shim::listed_launches->push_back(0);
  std::memset(data, 0, bytes);
}

template <class Argument>
bool has_binary_mma(void (*)(Argument)) {
  return true;
}

template <class Argument>
bool has_half_mma(void (*)(Argument)) {
  return true;
}

template <class T>
T* dynamic_shared() {
  return static_cast<T*>(shim::dynamic_shared_memory());
}

inline int held(int value) { return value; }
inline auto* held_global(auto* pointer) { return pointer; }
inline auto* held_shared(auto* pointer) { return pointer; }

// In both mma.m16n8k256 on .b1 and mma.m16n8k16 on .f16, a row of a and a column of b are eight
// words. With group = lane / 4 and member = lane % 4, the manual places
//   a[i] at row group + 8 * (i % 2), word member + 4 * (i / 2),
//   b[i] at column group, word member + 4 * i, and
//   c[i] at row group + 8 * (i / 2), column 2 * member + i % 2.
template <class Sum, class Product>
void mma(const Word (&a)[4], const Word (&b)[2], Sum (&c)[4], Product product) {
  struct Fragments {
    Word a[4], b[2];
  };
  const shim::Lanes lanes(~0u, Fragments{{a[0], a[1], a[2], a[3]}, {b[0], b[1]}});
  for (int member = 0; member < 4; ++member) {
    const Fragments rows = lanes[shim::lane() / 4 * 4 + member];
    for (int i = 0; i < 2; ++i) {
      const Fragments column = lanes[(2 * (shim::lane() % 4) + i) * 4 + member];
      c[i] += product(rows.a[0], column.b[0]) + product(rows.a[2], column.b[1]);
      c[i + 2] += product(rows.a[1], column.b[0]) + product(rows.a[3], column.b[1]);
    }
  }
}

inline void mismatch_mma(const Word (&a)[4], const Word (&b)[2], int (&c)[4]) {
  mma(a, b, c, [](Word x, Word y) { return __popc(x ^ y); });
}

inline Word pack_halves(float low, float high) {
  const auto bits = [](float x) { return Word{std::bit_cast<uint16_t>(_Float16(x))}; };
  return bits(low) | bits(high) << 16;
}

inline void half_mma(const Word (&a)[4], const Word (&b)[2], float (&c)[4]) {
  const auto low = [](Word pair) { return float(std::bit_cast<_Float16>(uint16_t(pair))); };
  mma(a, b, c, [&](Word x, Word y) { return low(x) * low(y) + low(x >> 16) * low(y >> 16); });
}

}  // namespace edge3d
