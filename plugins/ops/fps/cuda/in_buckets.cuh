// FPS of a sweep: a block for each cloud, and a thread for each bucket of neighbouring points. A
// sample touches only the buckets whose box is nearer to it than their widest gap.
//
// A round takes several samples. Each warp puts up the best point of its buckets. In falling order,
// these are the very next samples for as long as none of them has its gap narrowed by an earlier
// one, or could be beaten by another point of an earlier one's warp.
#pragma once

#include "cuda/point_tree.cuh"
#include "ops/fps/cuda/outputs.cuh"

namespace edge3d {
namespace {

constexpr int kMostBuckets = kWarp * kWarp;
constexpr int kChunk = PointTree::kPadding;  // Points that a warp updates at once.

struct BucketJob : FpsJob {
  const SortedPoint* sorted;  // [batch, stride]
  const TreeNode* leaves;     // [batch, stride / kWarp]
  int bucket_size;            // A multiple of kChunk.
};

// The best of a set of points.
struct Candidate {
  Point point;
  int32_t gap;
  int32_t index;
  int32_t runner_up;  // Once this one is taken, no gap in the set is wider.

  __device__ static Candidate none() { return {{}, kSpentGap, kNoIndex, kSpentGap}; }

  __device__ bool beats(int32_t other_gap, int32_t other_index) const {
    return gap > other_gap || (gap == other_gap && index < other_index);
  }

  __device__ Candidate merged(const Candidate& other) const {
    const bool stays = beats(other.gap, other.index);
    Candidate best = stays ? *this : other;
    best.runner_up = greater(best.runner_up, stays ? other.gap : gap);
    return best;
  }

  // Whether this lane's is the best of the warp. Several are if the warp has no point left.
  __device__ bool leads_warp() const {
    const bool is_widest = gap == warp_max(gap);
    return (index == warp_min(is_widest ? index : kNoIndex)) & is_widest;
  }
};

// One round's samples, in order. The first with kNoIndex ends them.
using Samples = SortedPoint[kWarp];

// What a bucket's thread asks of its warp.
struct Update {
  Word samples;      // Those that reach the bucket.
  bool needs_best;   // The old best has been narrowed or taken.
  bool starts_gaps;  // In the first round.
};

__device__ Candidate update_chunk(const SortedPoint* sorted, int32_t* stored_gaps,
                                  const Samples& samples, const Update& update) {
  constexpr int kPerLane = kChunk / kWarp;
  SortedPoint mine[kPerLane];
  int32_t gaps[kPerLane];
#pragma unroll
  for (int n = 0; n < kPerLane; ++n) {
    mine[n] = sorted[n * kWarp];
    gaps[n] = !update.starts_gaps         ? stored_gaps[n * kWarp]
              : mine[n].index == kNoIndex ? kSpentGap
                                          : kInfinityBits;
  }
  // An absent point is at infinity, so its distances are never NaN.
  const auto narrowed = [&](int n, const Point& p, int32_t index) {
    const int32_t gap = lesser(gaps[n], bits_of(squared_distance(mine[n].point, p)));
    return mine[n].index == index ? kSpentGap : gap;
  };
  for (Word left = update.samples; left; left &= left - 1) {
    const SortedPoint sample = samples[__ffs(left) - 1];
#pragma unroll
    for (int n = 0; n < kPerLane; ++n) gaps[n] = narrowed(n, sample.point, sample.index);
  }
#pragma unroll
  for (int n = 0; n < kPerLane; ++n) stored_gaps[n * kWarp] = gaps[n];
  if (!update.needs_best) return Candidate::none();

  Candidate best{mine[0].point, gaps[0], mine[0].index, kSpentGap};
#pragma unroll
  for (int n = 1; n < kPerLane; ++n) {
    if (!best.beats(gaps[n], mine[n].index))
      best = {mine[n].point, gaps[n], mine[n].index, kSpentGap};
  }
  const int32_t gap = warp_max(best.gap), index = warp_min(best.gap == gap ? best.index : kNoIndex);
  if (gap < 0) return Candidate::none();
  const Point point = point_of_lane(best.point, first_lane(best.index == index));
  int32_t runner_up = kSpentGap;
#pragma unroll
  for (int n = 0; n < kPerLane; ++n) runner_up = greater(runner_up, narrowed(n, point, index));
  return {point, gap, index, warp_max(runner_up)};
}

// Fills `samples` from each thread's best, and returns how many there are.
__device__ int choose_samples(const Candidate& own, Samples& samples) {
  __shared__ Candidate of_warp[kWarp];
  const int leader = first_lane(own.leads_warp());
  const int32_t runner_up = warp_max(lane_index() == leader ? own.runner_up : own.gap);
  if (lane_index() == leader) of_warp[warp_index()] = {own.point, own.gap, own.index, runner_up};
  __syncthreads();

  const bool is_warp = lane_index() < warp_count();
  const Candidate ours = of_warp[warp_index()], other = of_warp[is_warp ? lane_index() : 0];
  const bool is_earlier =
      is_warp &&
      (other.index == ours.index ? lane_index() < warp_index() : other.beats(ours.gap, ours.index));
  const bool interferes =
      other.runner_up >= ours.gap || bits_of(squared_distance(ours.point, other.point)) < ours.gap;
  const int rank = __popc(__ballot_sync(kAllLanes, is_earlier));
  const bool is_unsure = warp_any(is_earlier && interferes);
  if (lane_index() == 0) samples[rank] = {ours.point, is_unsure ? kNoIndex : ours.index};
  __syncthreads();
  const int end = first_lane(!is_warp || samples[lane_index()].index == kNoIndex);
  return end < 0 ? kWarp : end;
}

__global__ void __launch_bounds__(kMostBuckets) sample_in_buckets(const BucketJob job) {
  __shared__ Samples samples;
  __shared__ Point lows[kMostBuckets], highs[kMostBuckets];  // A thread has only 64 registers.
  const SortedPoint* sorted = job.sorted + int64_t(blockIdx.x) * job.stride + lane_index();
  int32_t* gaps = job.own_scratch() + lane_index();
  // Neighbouring buckets, which one sample tends to reach together, go to different warps.
  const auto start_of = [&](int lane) {
    return (lane * warp_count() + warp_index()) * job.bucket_size;
  };
  const auto end_of = [&](int lane) {
    return lesser(start_of(lane) + job.bucket_size, job.stride);
  };

  Box bounds;
  for (int i = start_of(lane_index()); i < end_of(lane_index()); i += kWarp)
    bounds.include(job.leaves[(int64_t(blockIdx.x) * job.stride + i) / kWarp].box);
  lows[threadIdx.x] = bounds.low, highs[threadIdx.x] = bounds.high;
  Candidate best = Candidate::none();
  Word reaching = 0;
  bool is_stale = start_of(lane_index()) < job.stride;
  int taken = 0;
  while (true) {
    const Word stale = __ballot_sync(kAllLanes, is_stale);
    for (Word lanes = stale | __ballot_sync(kAllLanes, reaching != 0); lanes; lanes &= lanes - 1) {
      const int lane = __ffs(lanes) - 1;
      const Update update{__shfl_sync(kAllLanes, reaching, lane), (stale >> lane & 1) != 0,
                          taken == 0};
      const bool is_mine = update.needs_best && lane == lane_index();
      if (is_mine) best = Candidate::none();
      for (int i = start_of(lane); i < end_of(lane); i += kChunk) {
        const Candidate found = update_chunk(sorted + i, gaps + i, samples, update);
        if (is_mine) best = best.merged(found);
      }
    }

    const int count = lesser(choose_samples(best, samples), job.problem.samples - taken);
    if (int(threadIdx.x) < count) job.order()[taken + threadIdx.x] = samples[threadIdx.x].index;
    taken += count;
    if (count == 0 || taken == job.problem.samples) break;

    // At a gap of zero, only its own sample changes a bucket.
    reaching = 0, is_stale = false;
    const Point low = lows[threadIdx.x], high = highs[threadIdx.x];
    for (int i = 0; i < count; ++i) {
      const SortedPoint sample = samples[i];
      const int32_t distance = bits_of(squared_distance_to_box(low, high, sample.point));
      reaching |= Word{distance < best.gap || sample.index == best.index} << i;
    }
    for (Word left = reaching; left; left &= left - 1) {
      const SortedPoint sample = samples[__ffs(left) - 1];
      is_stale |= sample.index == best.index ||
                  bits_of(squared_distance(best.point, sample.point)) < best.gap;
    }
  }
  write_outputs(job, taken);
}

}  // namespace
}  // namespace edge3d
