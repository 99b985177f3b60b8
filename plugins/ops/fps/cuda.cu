#include "core/variant.h"
#include "cuda/collective.cuh"
#include "ops/fps/fps.h"

namespace edge3d {
namespace {

constexpr int kMaxThreads = 512;
constexpr int kMaxPerThread = 16;
constexpr int kMaxBlocksPerCloud = 128;

struct Choice {
  int32_t gap, index;

  __device__ static Choice none() { return {kSpentGap, INT32_MAX}; }

  __device__ void consider(Choice other) {
    if (other.gap > gap || (other.gap == gap && other.index < index)) *this = other;
  }
};

struct Job {
  FpsProblem problem;
  int32_t* order;   // [batch, samples], ending at a -1 if the points run out.
  int32_t* gaps;    // [batch, count]
  Choice* choices;  // [2, kMaxBlocksPerCloud]

  __device__ bool keeps_all() const { return problem.kept && problem.count <= problem.samples; }
};

__device__ Choice warp_choice(Choice mine) {
  const int32_t gap = warp_max(mine.gap);
  return {gap, warp_min(mine.gap == gap ? mine.index : INT32_MAX)};
}

// Turns alternate between two halves of shared memory, so each needs only one barrier.
__device__ Choice block_choice(Choice mine, int turn) {
  Choice* shared = dynamic_shared<Choice>() + turn % 2 * kWarp;
  mine = warp_choice(mine);
  if (lane_index() == 0) shared[warp_index()] = mine;
  __syncthreads();
  return warp_choice(lane_index() < int(blockDim.x / kWarp) ? shared[lane_index()]
                                                            : Choice::none());
}

constexpr size_t kChoiceBytes = 2 * kWarp * sizeof(Choice);

// Of the block's cloud, once its `taken` samples are in job.order.
__device__ void write_outputs(const Job& job, int taken) {
  const FpsProblem& problem = job.problem;
  const int64_t item = blockIdx.x;
  const int32_t* order = job.order + item * problem.samples;
  if (!problem.kept) {
    for (int slot = threadIdx.x; slot < problem.samples; slot += blockDim.x)
      problem.write_sample(item, slot, order, taken);
    return;
  }

  const Point* points = problem.points + item * problem.count;
  int32_t* is_taken = job.gaps + item * problem.count;
  if (!job.keeps_all()) {
    for (int i = threadIdx.x; i < problem.count; i += blockDim.x) is_taken[i] = false;
    __syncthreads();
    for (int slot = threadIdx.x; slot < taken; slot += blockDim.x) is_taken[order[slot]] = true;
    __syncthreads();
  }
  Point* kept = problem.kept + item * problem.samples;
  int written = 0;
  for (int start = 0; start < problem.count; start += blockDim.x) {
    const int i = start + threadIdx.x;
    const bool keep = i < problem.count && (job.keeps_all() ? is_present(points[i]) : is_taken[i]);
    const Scan scan = block_scan(keep);
    if (keep) kept[written + scan.before] = points[i];
    written += scan.total;
  }
  for (int slot = written + threadIdx.x; slot < problem.samples; slot += blockDim.x)
    kept[slot] = {kNaN, kNaN, kNaN};
}

// A block for each cloud, with the points and their gaps in registers.
template <int PerThread>
__global__ void __launch_bounds__(kMaxThreads) sample_in_registers(const Job job) {
  const FpsProblem& problem = job.problem;
  const Point* points = problem.points + int64_t(blockIdx.x) * problem.count;
  Point mine[PerThread];
  int32_t gaps[PerThread];
#pragma unroll
  for (int n = 0; n < PerThread; ++n) {
    const int i = n * blockDim.x + threadIdx.x;
    const bool present = i < problem.count && is_present(points[i]);
    mine[n] = present ? points[i] : Point{};
    gaps[n] = present ? kInfinityBits : kSpentGap;
  }

  int taken = 0;
  for (; taken < problem.samples; ++taken) {
    Choice best = Choice::none();
#pragma unroll
    for (int n = 0; n < PerThread; ++n) {
      if (gaps[n] > best.gap) best = {gaps[n], int(n * blockDim.x + threadIdx.x)};
    }
    best = block_choice(best, taken);
    if (best.gap < 0) break;
    if (threadIdx.x == 0) job.order[int64_t(blockIdx.x) * problem.samples + taken] = best.index;
    const Point p = points[best.index];
#pragma unroll
    for (int n = 0; n < PerThread; ++n) {
      const bool is_it = int(n * blockDim.x + threadIdx.x) == best.index;
      gaps[n] = is_it ? kSpentGap : lesser(gaps[n], bits_of(squared_distance(mine[n], p)));
    }
  }
  __syncthreads();
  write_outputs(job, taken);
}

// All blocks work on one cloud at a time, and meet once for each sample.
__global__ void __launch_bounds__(kMaxThreads) sample_across_blocks(const Job job) {
  const FpsProblem& problem = job.problem;
  const int first = int(thread_in_grid()), step = gridDim.x * blockDim.x;
  int turn = 0;
  for (int64_t item = 0; item < problem.batch; ++item) {
    const Point* points = problem.points + item * problem.count;
    int32_t* gaps = job.gaps + item * problem.count;
    Choice best = Choice::none();
    for (int i = first; i < problem.count; i += step) {
      gaps[i] = is_present(points[i]) ? kInfinityBits : kSpentGap;
      best.consider({gaps[i], i});
    }
    for (int taken = 0; taken < problem.samples; ++taken) {
      Choice* choices = job.choices + turn++ % 2 * kMaxBlocksPerCloud;
      best = block_choice(best, 0);
      if (threadIdx.x == 0) choices[blockIdx.x] = best;
      sync_grid();
      for (int block = lane_index(); block < int(gridDim.x); block += kWarp)
        best.consider(choices[block]);
      const Choice chosen = warp_choice(best);
      if (first == 0)
        job.order[item * problem.samples + taken] = chosen.gap < 0 ? -1 : chosen.index;
      if (chosen.gap < 0) break;

      const Point p = points[chosen.index];
      best = Choice::none();
      for (int i = first; i < problem.count; i += step) {
        if (gaps[i] < 0) continue;
        gaps[i] = i == chosen.index ? kSpentGap
                                    : lesser(gaps[i], bits_of(squared_distance(points[i], p)));
        best.consider({gaps[i], i});
      }
    }
  }
}

__global__ void __launch_bounds__(kMaxThreads) finish_sampling(const Job job) {
  const int32_t* order = job.order + int64_t(blockIdx.x) * job.problem.samples;
  int taken = 0;
  while (!job.keeps_all() && taken < job.problem.samples && order[taken] >= 0) ++taken;
  write_outputs(job, taken);
}

}  // namespace

size_t fps_cuda_workspace(int64_t batch, int64_t count, int64_t samples) {
  return 2 * kMaxBlocksPerCloud * sizeof(Choice) + batch * (samples + count) * sizeof(int32_t);
}

void fps_cuda(const FpsProblem& problem, const CudaLaunch& launch) {
  auto* choices = static_cast<Choice*>(launch.workspace);
  auto* order = reinterpret_cast<int32_t*>(choices + 2 * kMaxBlocksPerCloud);
  const Job job{problem, order, order + int64_t(problem.batch) * problem.samples, choices};
  const int count = problem.count;

  if (!problem.kept || count > problem.samples) {
    if (count <= kMaxPerThread * kMaxThreads && !use_large_variant(false)) {
      // Few warps shorten the barrier, and few points for each thread shorten the update.
      const int per_thread = count <= 4 * kMaxThreads ? 4 : kMaxPerThread;
      const Grid grid{problem.batch, round_up(ceil_div(count, per_thread), kWarp), kChoiceBytes};
      return launch_kernel(
          per_thread == 4 ? sample_in_registers<4> : sample_in_registers<kMaxPerThread>, grid,
          launch, job);
    }
    // One block always fits a multiprocessor, so all of these are resident together.
    const int blocks =
        lesser(ceil_div(count, kMaxThreads), lesser(multiprocessor_count(), +kMaxBlocksPerCloud));
    launch_kernel(sample_across_blocks, {blocks, kMaxThreads, kChoiceBytes}, launch, job, true);
  }
  launch_kernel(finish_sampling, {problem.batch, kMaxThreads}, launch, job);
}

}  // namespace edge3d
