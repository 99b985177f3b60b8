// Downsample's output.
#pragma once

#include "cuda/collective.cuh"

namespace edge3d {
namespace {

// Writes the points for which keeps(index) holds, and then absent ones.
template <class Keeps>
__device__ void write_kept(const Point* points, int count, Point* kept, int samples,
                           const Keeps& keeps) {
  constexpr int kPerThread = 4;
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
      if (own >> n & 1) kept[written + scan.before + __popc(own & low_bits(n))] = points[first + n];
    }
    written += scan.total;
  }
  for (int slot = written + threadIdx.x; slot < samples; slot += blockDim.x)
    kept[slot] = {kNaN, kNaN, kNaN};
}

}  // namespace
}  // namespace edge3d
