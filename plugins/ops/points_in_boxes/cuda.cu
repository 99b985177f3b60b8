// First a bit for each box and point, in stretches of 128 points. A sweep's stretch lies close
// together, so its bounding box rules out nearly every box. Then each slot finds its bit.
#include "cuda/collective.cuh"
#include "cuda/runs.cuh"
#include "ops/points_in_boxes/points_in_boxes.h"

namespace edge3d {
namespace {

constexpr int kStretchWords = 4;
constexpr int kStretch = kStretchWords * kWordBits;
constexpr int kThreads = 256;

using Marks = Run<Word, kStretchWords>;

struct Job : PointsInBoxesProblem {
  int stretches;  // In each cloud.
  int rounds;     // Of 32 boxes.
  Marks* marks;   // [batch, box_count, stretches]
};

// Whether contains() fails for every point within `bounds`. Rounding keeps each local coordinate
// monotonic in each of a point's, so the corners give its range. A NaN rules nothing out.
__device__ bool misses(const UprightBox<float>& box, const Box& bounds) {
  bool below[3] = {true, true, true}, above[3] = {true, true, true};
#pragma unroll
  for (int corner = 0; corner < 4; ++corner) {
    const Point& first = corner & 1 ? bounds.high : bounds.low;
    const Point local =
        in_frame_of(box, Point{first.x, corner & 2 ? bounds.high.y : bounds.low.y, first.z});
    below[0] &= local.x <= -box.half.x, above[0] &= local.x >= box.half.x;
    below[1] &= local.y <= -box.half.y, above[1] &= local.y >= box.half.y;
    below[2] &= local.z <= -box.half.z, above[2] &= local.z >= box.half.z;
  }
  return below[0] | below[1] | below[2] | above[0] | above[1] | above[2];
}

__device__ UprightBox<float> box_of_lane(const UprightBox<float>& box, int lane) {
  return {point_of_lane(box.centre, lane), point_of_lane(box.half, lane),
          __shfl_sync(kAllLanes, box.cos, lane), __shfl_sync(kAllLanes, box.sin, lane)};
}

// A warp for each stretch and 32 boxes.
__global__ void mark_points(const Job job) {
  const int warp = int(warp_in_grid()), stretch = warp / job.rounds % job.stretches;
  const int64_t item = warp / job.rounds / job.stretches;
  if (item >= job.batch) return;
  const int number = warp % job.rounds * kWarp + lane_index();
  const int64_t row = item * job.box_count + lesser(number, job.box_count - 1);
  const UprightBox<float> own_box = job.boxes.at(row, job.margin);

  Point mine[kStretchWords];
  Box bounds;
#pragma unroll
  for (int n = 0; n < kStretchWords; ++n) {
    const int i = stretch * kStretch + n * kWarp + lane_index();
    mine[n] = i < job.count ? job.points[item * job.count + i] : Point{kNaN, kNaN, kNaN};
  }
#pragma unroll
  for (const Point& p : mine) {
    if (is_present(p)) bounds.include({p, p});
  }
  bounds = warp_box(bounds);

  Marks marks{};
  const bool is_near =
      number < job.box_count && bounds.low.x <= bounds.high.x && !misses(own_box, bounds);
  for (Word lanes = __ballot_sync(kAllLanes, is_near); lanes; lanes &= lanes - 1) {
    const int lane = __ffs(lanes) - 1;
    const UprightBox<float> box = box_of_lane(own_box, lane);
#pragma unroll
    for (int n = 0; n < kStretchWords; ++n) {
      const Word inside = __ballot_sync(kAllLanes, contains(box, mine[n]));
      if (lane == lane_index()) marks[n] = inside;
    }
  }
  if (number < job.box_count) job.marks[row * job.stretches + stretch] = marks;
}

__device__ int count_of(const Marks& marks) {
  return __popc(marks[0]) + __popc(marks[1]) + __popc(marks[2]) + __popc(marks[3]);
}

// The place of the set bit that has `rank` others before it.
__device__ int place_of(const Marks& marks, int rank) {
  int place = 0;
  Word word = marks[0];
#pragma unroll
  for (int n = 1; n < kStretchWords; ++n) {
    if (rank >= __popc(word)) rank -= __popc(word), word = marks[n], place += kWordBits;
  }
#pragma unroll
  for (int half = kWordBits / 2; half > 0; half /= 2) {
    const int low = __popc(word & low_bits(half));
    if (rank >= low) rank -= low, word >>= half, place += half;
  }
  return place;
}

// A block for each box. Each thread counts the marks in its own stretches.
__global__ void __launch_bounds__(kThreads) gather_marked(const Job job) {
  __shared__ int counts_before[kThreads];
  const int64_t row = blockIdx.x;
  const Marks* marks = job.marks + row * job.stretches;
  const UprightBox<float> box = job.boxes.at(row, job.margin);
  const int share = ceil_div(job.stretches, kThreads), first = threadIdx.x * share;
  int own = 0;
#pragma unroll 4
  for (int i = 0; i < share; ++i)
    own += count_of(first + i < job.stretches ? marks[first + i] : Marks{});
  const Scan scan = block_scan(own);
  counts_before[threadIdx.x] = scan.before;
  if (threadIdx.x == 0) job.counts[row] = scan.total;
  __syncthreads();

  const Point* points = job.points + int64_t(blockIdx.x / job.box_count) * job.count;
  for (int slot = threadIdx.x; slot < job.k; slot += kThreads) {
    Point local{};
    if (scan.total > 0) {
      int rank = job.rank_for(slot, scan.total), owner = 0;
#pragma unroll
      for (int step = kThreads / 2; step > 0; step /= 2)
        owner += counts_before[owner + step] <= rank ? step : 0;
      rank -= counts_before[owner];
      int stretch = owner * share;
      while (rank >= count_of(marks[stretch])) rank -= count_of(marks[stretch++]);
      local = in_frame_of(box, points[stretch * kStretch + place_of(marks[stretch], rank)]);
    }
    job.gathered[row * job.k + slot] = local;
  }
}

}  // namespace

size_t points_in_boxes_cuda_workspace(int64_t batch, int64_t count, int64_t boxes) {
  return batch * boxes * ceil_div(count, kStretch) * sizeof(Marks);
}

void points_in_boxes_cuda(const PointsInBoxesProblem& problem, const CudaLaunch& launch) {
  const Job job{problem, ceil_div(problem.count, kStretch), ceil_div(problem.box_count, kWarp),
                static_cast<Marks*>(launch.workspace)};
  const int64_t batch = job.batch, warps = batch * job.stretches * job.rounds;
  require(warps <= 1 << 30, "the batch is too large for one launch");
  launch_kernel(mark_points, grid_of_warps(warps), launch, job);
  launch_kernel(gather_marked, {batch * job.box_count, kThreads}, launch, job);
}

}  // namespace edge3d
