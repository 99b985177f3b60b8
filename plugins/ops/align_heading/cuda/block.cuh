// What a block does to its points, which are a whole object or a part of a sweep.
#pragma once

#include "cuda/collective.cuh"
#include "ops/align_heading/align_heading.h"

namespace edge3d {
namespace {

// A warp tries kNarrowFan headings on its share of the points.
constexpr int kAlignWarps = 3 * kWideFan / kNarrowFan;
constexpr int kAlignThreads = kAlignWarps * kWarp;

// A rectangle's lows, negated, and its highs, as ordered integers.
struct alignas(16) Sides {
  int32_t reach[4];
};

template <class SidesOf>
__device__ Sides widest(int count, const SidesOf& sides_of) {
  Sides whole = sides_of(0);
#pragma unroll 4
  for (int i = 1; i < count; ++i) {
    const Sides other = sides_of(i);
#pragma unroll
    for (int n = 0; n < 4; ++n) whole.reach[n] = greater(whole.reach[n], other.reach[n]);
  }
  return whole;
}

// At the heading whose number is the thread's.
__device__ inline Sides measure_sides(const Point* points, int count, const Point& centre,
                                      const Fan& fan) {
  __shared__ Sides of_warp[kAlignWarps][kNarrowFan];
  const int shares = fan.count == kWideFan ? kAlignWarps * kNarrowFan / kWideFan : kAlignWarps;
  const int group = warp_index() / shares, share = warp_index() - group * shares;
  const float own_tangent = fan[group * kNarrowFan + lane_index() % kNarrowFan].tangent();
  float tangents[kNarrowFan], reach[kNarrowFan][4];
#pragma unroll
  for (int k = 0; k < kNarrowFan; ++k) {
    tangents[k] = __shfl_sync(kAllLanes, own_tangent, k);
#pragma unroll
    for (float& side : reach[k]) side = -kInfinity;
  }
#pragma unroll 2
  for (int i = share * kWarp + lane_index(); i < count; i += shares * kWarp) {
    const Spot<float> spot = spot_of(points[i], centre);
#pragma unroll
    for (int k = 0; k < kNarrowFan; ++k) {
      const auto [u, v] = turned(spot, tangents[k]);
      const float sides[4] = {-u, -v, u, v};
#pragma unroll
      for (int n = 0; n < 4; ++n) reach[k][n] = fmaxf(reach[k][n], sides[n]);
    }
  }
#pragma unroll
  for (int k = 0; k < kNarrowFan; ++k) {
    Sides sides;
#pragma unroll
    for (int n = 0; n < 4; ++n) sides.reach[n] = warp_max(to_ordered(reach[k][n]));
    if (lane_index() == 0) of_warp[warp_index()][k] = sides;
  }
  __syncthreads();
  if (int(threadIdx.x) >= fan.count) return {};
  const int first_warp = threadIdx.x / kNarrowFan * shares;
  return widest(shares, [&](int i) { return of_warp[first_warp + i][threadIdx.x % kNarrowFan]; });
}

// From each thread's sides, after a barrier. The fits last until the next call.
__device__ inline const Fit* block_fits(const Sides& sides, const Fan& fan, const Box& box) {
  __shared__ Fit fits[kWideFan];
  if (const int i = threadIdx.x; i < fan.count) {
    const auto side = [&](int n) { return from_ordered(sides.reach[n]); };
    fits[i] = fit_at(fan[i], {{-side(0), -side(1)}, {side(2), side(3)}}, box);
  }
  __syncthreads();
  return fits;
}

// Two sums and a count. None overflows: a block has at most 2^20 points.
__device__ inline Xyz<int> weigh(const Point* points, int count, const Point& centre,
                                 const Fit& fit) {
  __shared__ Xyz<int> of_warp[kAlignWarps];
  const auto warp_sums = [](const Xyz<int>& own) {
    return Xyz<int>{warp_sum(own.x), warp_sum(own.y), warp_sum(own.z)};
  };
  const float tangent = fit.heading.tangent(), steps = fit.steps();
  Xyz<int> sums{};
  for_each_point(points, count, [&](const Point& p, int) {
    if (!is_present(p)) return;
    const Spot<float> offset = fit.offset(spot_of(p, centre), tangent);
    sums.x += int(offset.u * steps), sums.y += int(offset.v * steps), ++sums.z;
  });
  sums = warp_sums(sums);
  if (lane_index() == 0) of_warp[warp_index()] = sums;
  __syncthreads();
  return warp_sums(lane_index() < kAlignWarps ? of_warp[lane_index()] : Xyz<int>{});
}

struct Alignment {
  Point centre;
  Fit fit;
  int quarters;

  // `aligned` may be `points`.
  __device__ void write(const Point* points, int count, int more_quarters, Point* aligned) const {
    const Pose pose(fit, quarters + more_quarters);
    const float tangent = fit.heading.tangent();
    for_each_point(points, count, [&](const Point& p, int i) {
      const auto [u, v] = fit.offset(spot_of(p, centre), tangent);
      aligned[i] = {(pose.swaps ? v : u) * pose.x_scale, (pose.swaps ? u : v) * pose.y_scale,
                    is_present(p) ? p.z - centre.z : kNaN};
    });
  }
};

__device__ inline Alignment alignment_of_object(const Point* points, int count) {
  const Box box = block_bounding_box(points, count);
  const Point centre = box.centre();
  const Fit fit = smallest_fit([&](const Fan& fan) {
    return block_fits(measure_sides(points, count, centre, fan), fan, box);
  });
  const Xyz<int> sums = weigh(points, count, centre, fit);
  return {centre, fit, quarter_turns(fit, {sums.x, sums.y, sums.z})};
}

}  // namespace
}  // namespace edge3d
