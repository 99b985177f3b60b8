// Farthest point sampling as point cloud libraries write it: a block for each cloud, gaps in device
// memory, and a tree of barriers for each sample. It is the peer in gpu.py.
#include <cuda_runtime.h>

namespace {

constexpr int kThreads = 512;

__global__ void plain_fps(const float3* points, int count, int samples, float* gaps, int* chosen) {
  __shared__ float widest[kThreads];
  __shared__ int where[kThreads];
  points += size_t(blockIdx.x) * count, gaps += size_t(blockIdx.x) * count;
  chosen += size_t(blockIdx.x) * samples;
  const int me = threadIdx.x;
  for (int i = me; i < count; i += kThreads) gaps[i] = 1e30f;
  for (int turn = 0, last = 0; turn < samples; ++turn) {
    if (me == 0) chosen[turn] = last;
    const float3 sample = points[last];
    float best = -1;
    int best_index = 0;
    for (int i = me; i < count; i += kThreads) {
      const float3 p = points[i];
      const float x = p.x - sample.x, y = p.y - sample.y, z = p.z - sample.z;
      const float gap = gaps[i] = fminf(gaps[i], x * x + y * y + z * z);
      if (gap > best) best = gap, best_index = i;
    }
    widest[me] = best, where[me] = best_index;
    __syncthreads();
#pragma unroll
    for (int half = kThreads / 2; half > 0; half /= 2) {
      if (me < half && widest[me + half] > widest[me]) {
        widest[me] = widest[me + half], where[me] = where[me + half];
      }
      __syncthreads();
    }
    last = where[0];
    __syncthreads();
  }
}

}  // namespace

extern "C" void launch_plain_fps(const float3* points, float* gaps, int* chosen,
                                 cudaStream_t stream, int batch, int count, int samples) {
  plain_fps<<<batch, kThreads, 0, stream>>>(points, count, samples, gaps, chosen);
}
