// FPS of an object: a block for each cloud, with the points and their gaps in registers. The time
// is one chain of latencies for each sample, so that chain holds nothing that it can do without.
#pragma once

#include "ops/fps/cuda/outputs.cuh"

namespace edge3d {
namespace {

constexpr int kMostInRegisters = kWordBits * kChoosingThreads;

// A thread has adjacent points, so the lowest thread has the lowest index. Shared memory holds the
// cloud too. A point that is taken is left with a gap of zero, which loses until only duplicates
// remain.
template <int PerThread>
__global__ void __launch_bounds__(kChoosingThreads, 1) sample_in_registers(const FpsJob job) {
  const int count = job.problem.count, samples = job.problem.samples;
  Point* cloud = held_shared(dynamic_shared<Point>());
  for_each_point(job.points(), count, [&](const Point& p, int i) { cloud[i] = p; });
  __syncthreads();

  const int first = held(threadIdx.x * PerThread);
  Point mine[PerThread];
  int32_t gaps[PerThread];
  Word untaken = 0;
#pragma unroll
  for (int n = 0; n < PerThread; ++n) {
    const bool present = first + n < count && is_present(cloud[first + n]);
    mine[n] = present ? cloud[first + n] : Point{};
    gaps[n] = present ? kInfinityBits : kSpentGap;
    untaken |= Word{present} << n;
  }

  int32_t* order = held_global(job.order());
  const BlockChooser chooser;
  int taken = 0;
  for (; taken < samples; ++taken) {
    const Choice best = chooser.choose(own_choice<PerThread>(gaps, first), taken);
    const Point p = cloud[best.index];
#pragma unroll
    for (int n = 0; n < PerThread; ++n)
      gaps[n] = lesser(gaps[n], bits_of(squared_distance(mine[n], p)));
    if (best.value <= 0) break;
    if (first == 0) order[taken] = best.index;
    untaken &= ~(Word(best.index - first) < PerThread ? Word{1} << (best.index - first) : 0);
  }

  if (taken < samples) {
    const Scan scan = block_scan(__popc(untaken));
    for (int slot = taken + scan.before; untaken && slot < samples; untaken &= untaken - 1)
      order[slot++] = first + __ffs(untaken) - 1;
    taken = lesser(taken + scan.total, samples);
  }
  write_outputs(job, taken);
}

}  // namespace
}  // namespace edge3d
