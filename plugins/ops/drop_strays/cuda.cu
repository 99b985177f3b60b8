#include "cuda/collective.cuh"
#include "ops/drop_strays/drop_strays.h"

namespace edge3d {
namespace {

constexpr int kFaces = 6;
constexpr int kThreads = kFaces * kWarp;

// Lane i gets the greatest key but i, for every i up to `rank`. Absent points have none.
template <class Key>
__device__ float warp_greatest(const Point* points, int count, int rank, const Key& key) {
  float held = -kInfinity;
  for (int first = 0; first < count; first += kWarp) {
    const int i = first + lane_index();
    const float offered = i < count && is_present(points[i]) ? key(points[i]) : -kInfinity;
    const float bar = __shfl_sync(kAllLanes, held, rank);
    for (unsigned lanes = __ballot_sync(kAllLanes, offered > bar); lanes; lanes &= lanes - 1) {
      const float newcomer = __shfl_sync(kAllLanes, offered, __ffs(lanes) - 1);
      const float before = __shfl_up_sync(kAllLanes, held, 1);
      held = greater(held, lane_index() == 0 ? newcomer : lesser(before, newcomer));
    }
  }
  return held;
}

// A block for each cloud, and a warp for each face of its trimmed box.
__global__ void __launch_bounds__(kThreads) drop_from_clouds(const DropStraysProblem problem) {
  __shared__ float faces[kFaces], squared_reach;
  const int64_t first = int64_t(blockIdx.x) * problem.count;
  const Point* points = problem.points + first;
  int present = 0;
  for (int i = threadIdx.x; i < problem.count; i += kThreads) present += is_present(points[i]);
  const int suspects = problem.suspects(block_scan(present).total);

  const int axis = warp_index() % 3;
  const float sign = warp_index() < 3 ? -1 : 1;
  const float face = warp_greatest(points, problem.count, suspects, [&](const Point& p) {
    return sign * (axis == 0 ? p.x : axis == 1 ? p.y : p.z);
  });
  if (lane_index() == suspects) faces[warp_index()] = sign * face;
  __syncthreads();
  const Point centre = Box{{faces[0], faces[1], faces[2]}, {faces[3], faces[4], faces[5]}}.centre();

  if (warp_index() == 0) {
    const float inner = warp_greatest(points, problem.count, suspects,
                                      [&](const Point& p) { return squared_distance(p, centre); });
    const float outer = __shfl_up_sync(kAllLanes, inner, 1);
    const bool ends_cloud = 0 < lane_index() && lane_index() <= suspects && is_gap(outer, inner);
    const int least = warp_min(ends_cloud ? bits_of(inner) : kInfinityBits);
    if (lane_index() == 0) squared_reach = float_of(least);
  }
  __syncthreads();
  for (int i = threadIdx.x; i < problem.count; i += kThreads)
    problem.kept[first + i] = unless_stray(points[i], centre, squared_reach);
}

}  // namespace

void drop_strays_cuda(const DropStraysProblem& problem, const CudaLaunch& launch) {
  launch_kernel(drop_from_clouds, {problem.batch, kThreads}, launch, problem);
}

}  // namespace edge3d
