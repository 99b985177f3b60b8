#include "cuda/collective.cuh"
#include "ops/ball_query/ball_query.h"

namespace edge3d {
namespace {

constexpr int kInFlight = 8;

// A warp for each query, which goes through the cloud in order until its ball is full.
__global__ void search_balls(const BallQueryProblem problem) {
  const int64_t row = warp_in_grid(), item = row / problem.query_count;
  if (item >= problem.batch) return;
  const Point query = problem.query(row), *points = problem.cloud(item);
  int64_t* indices = problem.indices + row * problem.k;

  int found = 0, first = 0;
  int32_t least = INT32_MAX, nearest = 0;
  for (int start = 0; is_present(query) && start < problem.count && found < problem.k;
       start += kInFlight * kWarp) {
    Point loaded[kInFlight];
#pragma unroll
    for (int n = 0; n < kInFlight; ++n) {
      const int i = start + n * kWarp + lane_index();
      loaded[n] = i < problem.count ? points[i] : Point{kNaN, kNaN, kNaN};
    }
#pragma unroll
    for (int n = 0; n < kInFlight; ++n) {
      const int i = start + n * kWarp + lane_index();
      const int32_t distance =
          is_present(loaded[n]) ? bits_of(squared_distance(loaded[n], query)) : INT32_MAX;
      if (distance < least) least = distance, nearest = i;
      const Word within = __ballot_sync(kAllLanes, distance <= bits_of(problem.squared_radius));
      if (!within) continue;
      if (found == 0) first = start + n * kWarp + __ffs(within) - 1;
      const int slot = found + __popc(within & low_bits(lane_index()));
      if ((within >> lane_index() & 1) && slot < problem.k) indices[slot] = i;
      found += __popc(within);
    }
  }
  if (found == 0) first = warp_min(least == warp_min(least) ? nearest : INT32_MAX);
  for (int slot = found + lane_index(); slot < problem.k; slot += kWarp) indices[slot] = first;
}

}  // namespace

void ball_query_cuda(const BallQueryProblem& problem, const CudaLaunch& launch) {
  if (search_wants_tree(problem))
    return search_tree_cuda({problem, nullptr}, problem.squared_radius, launch);
  launch_kernel(search_balls, grid_of_warps(int64_t(problem.batch) * problem.query_count), launch,
                problem);
}

}  // namespace edge3d
