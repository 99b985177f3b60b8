// Everything that the CUDA kernels ask of the runtime, and their inline PTX. The tests put a header
// of the same name ahead of this one, and so run the kernels' own source on the host.
#pragma once

#include <cuda_runtime.h>

#include "core/error.h"
#include "core/operator.h"

namespace edge3d {

inline void check_cuda(cudaError_t status) {
  if (status != cudaSuccess) fail("CUDA: ", cudaGetErrorString(status));
}

constexpr int kMaxDynamicShared = 60 << 10;

struct Grid {
  int64_t blocks;
  int threads;
  size_t shared_bytes = 0;
};

// Kernels take one argument: a struct. Every chip has 64 kB of shared memory for a block.
template <class Argument>
void launch_kernel(void (*kernel)(Argument), Grid grid, const CudaLaunch& launch,
                   Argument argument) {
  require(grid.blocks <= INT32_MAX, "the batch is too large for one launch");
  void* arguments[] = {&argument};
  const auto function = reinterpret_cast<const void*>(kernel);
  if (grid.shared_bytes > 44 << 10) {  // Past 48 kB, with its static share, a kernel must ask.
    check_cuda(cudaFuncSetAttribute(function, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                    kMaxDynamicShared));
  }
  check_cuda(cudaLaunchKernel(function, dim3(grid.blocks), dim3(grid.threads), arguments,
                              grid.shared_bytes, static_cast<cudaStream_t>(launch.stream)));
}

inline void clear_memory(void* data, size_t bytes, const CudaLaunch& launch) {
  check_cuda(cudaMemsetAsync(data, 0, bytes, static_cast<cudaStream_t>(launch.stream)));
}

inline int multiprocessor_count() {
  int device = 0, count = 0;
  check_cuda(cudaGetDevice(&device));
  check_cuda(cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, device));
  return count;
}

template <class Argument>
cudaFuncAttributes attributes_of(void (*kernel)(Argument)) {
  cudaFuncAttributes attributes;
  check_cuda(cudaFuncGetAttributes(&attributes, reinterpret_cast<const void*>(kernel)));
  return attributes;
}

// 1-bit tensor cores exist from sm_80 to sm_90. Later chips emulate them with eight int8 steps.
template <class Argument>
bool has_binary_mma(void (*kernel)(Argument)) {
  const cudaFuncAttributes attributes = attributes_of(kernel);
  return attributes.ptxVersion >= 80 && attributes.binaryVersion < 100;
}

template <class Argument>
bool has_half_mma(void (*kernel)(Argument)) {
  return attributes_of(kernel).ptxVersion >= 80;
}

template <class T>
__device__ T* dynamic_shared() {
  extern __shared__ __align__(16) char memory[];
  return reinterpret_cast<T*>(memory);
}

// These hide where a value came from. The compiler must then keep it in a register, where it would
// work it out again in every turn of a loop.
__device__ inline int held(int value) {
  asm volatile("" : "+r"(value));
  return value;
}

template <class T>
__device__ T* held_global(T* pointer) {
  asm volatile("" : "+l"(pointer));
  __builtin_assume(__isGlobal(pointer));
  return pointer;
}

template <class T>
__device__ T* held_shared(T* pointer) {
  const unsigned address = held(int(__cvta_generic_to_shared(pointer)));
  return static_cast<T*>(__cvta_shared_to_generic(address));
}

#define EDGE3D_BINARY_MMA(operation, on_a, on_b)                                                 \
  asm volatile("mma.sync.aligned.m16n8k256.row.col.s32.b1.b1.s32." operation                     \
               ".popc {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"           \
               : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])                                  \
               : "r"(on_a a[0]), "r"(on_a a[1]), "r"(on_a a[2]), "r"(on_a a[3]), "r"(on_b b[0]), \
                 "r"(on_b b[1]))

// c[16 x 8] += popcount(a[16 x 256] ^ b[256 x 8]), in the fragments of the PTX manual. It is one
// instruction on Orin. Hopper has only the AND form, and takes two.
__device__ inline void mismatch_mma(const Word (&a)[4], const Word (&b)[2], int (&c)[4]) {
#if __CUDA_ARCH__ >= 800 && __CUDA_ARCH__ < 900
  EDGE3D_BINARY_MMA("xor", , );
#elif __CUDA_ARCH__ >= 900 && __CUDA_ARCH__ < 1000
  EDGE3D_BINARY_MMA("and", ~, );
  EDGE3D_BINARY_MMA("and", , ~);
#else
  __trap();
#endif
}

// Two float16 values in a word.
__device__ inline Word pack_halves(float low, float high) {
  Word pair = 0;
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
#endif
  return pair;
}

// c[16 x 8] += a[16 x 16] b[16 x 8], of float16 pairs, in the fragments of the PTX manual.
__device__ inline void half_mma(const Word (&a)[4], const Word (&b)[2], float (&c)[4]) {
#if __CUDA_ARCH__ >= 800
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
#else
  __trap();
#endif
}

}  // namespace edge3d
