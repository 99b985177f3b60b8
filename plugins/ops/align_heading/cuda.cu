#include "cuda/collective.cuh"
#include "ops/align_heading/align_heading.h"

namespace edge3d {
namespace {

// A warp tries kNarrowFan headings on its share of the points.
constexpr int kWarps = 2 * kWideFan / kNarrowFan;
constexpr int kThreads = kWarps * kWarp;

__device__ Rectangle<float> warp_rectangle(const Rectangle<float>& own) {
  const auto least = [](float v) {
    return warp_reduce(v, [](float a, float b) { return lesser(a, b); });
  };
  return {{least(own.low.u), least(own.low.v)}, {-least(-own.high.u), -least(-own.high.v)}};
}

// The fits last until the next call.
__device__ const Fit* block_fits(const Point* points, int count, const Box& box, const Fan& fan) {
  __shared__ Spot<float> lows[kWarps][kNarrowFan], highs[kWarps][kNarrowFan];
  __shared__ Fit fits[kWideFan];
  const int groups = fan.count / kNarrowFan, shares = kWarps / groups;
  const int group = warp_index() / shares, share = warp_index() % shares;
  const Point centre = box.centre();

  float tangents[kNarrowFan];
  Rectangle<float> rectangles[kNarrowFan];
#pragma unroll
  for (int k = 0; k < kNarrowFan; ++k) tangents[k] = fan[group * kNarrowFan + k].tangent();
  for (int i = share * kWarp + lane_index(); i < count; i += shares * kWarp) {
    const Spot<float> spot = spot_of(points[i], centre);
#pragma unroll
    for (int k = 0; k < kNarrowFan; ++k) {
      const Spot<float> moved = turned(spot, tangents[k]);
      rectangles[k].include(moved, moved);
    }
  }
#pragma unroll
  for (int k = 0; k < kNarrowFan; ++k) {
    const Rectangle<float> whole = warp_rectangle(rectangles[k]);
    if (lane_index() == 0) lows[warp_index()][k] = whole.low, highs[warp_index()][k] = whole.high;
  }
  __syncthreads();
  if (const int i = threadIdx.x; i < fan.count) {
    Rectangle<float> whole;
    const int first_warp = i / kNarrowFan * shares, k = i % kNarrowFan;
    for (int warp = first_warp; warp < first_warp + shares; ++warp)
      whole.include(lows[warp][k], highs[warp][k]);
    fits[i] = fit_at(fan[i], whole, box);
  }
  __syncthreads();
  return fits;
}

// No warp's sum overflows: it takes under 2^23 points.
__device__ Mass block_mass(const Point* points, int count, const Point& centre, const Fit& fit) {
  __shared__ Xyz<int> warp_sums[kWarps];
  const float tangent = fit.heading.tangent(), steps = fit.steps();
  int u = 0, v = 0, present = 0;
  for (int i = threadIdx.x; i < count; i += kThreads) {
    if (!is_present(points[i])) continue;
    const Spot<float> offset = fit.offset(spot_of(points[i], centre), tangent);
    u += int(offset.u * steps), v += int(offset.v * steps), ++present;
  }
  const auto sum = [](int own) { return warp_reduce(own, [](int a, int b) { return a + b; }); };
  const Xyz<int> sums{sum(u), sum(v), sum(present)};
  if (lane_index() == 0) warp_sums[warp_index()] = sums;
  __syncthreads();
  Mass mass;
  for (const Xyz<int>& part : warp_sums) mass.u += part.x, mass.v += part.y, mass.count += part.z;
  return mass;
}

// A block for each cloud.
__global__ void __launch_bounds__(kThreads) align_clouds(const AlignHeadingProblem problem) {
  const int count = problem.count;
  const Point* points = problem.points + int64_t(blockIdx.x) * count;
  const Box box = block_bounding_box(points, count);
  const Point centre = box.centre();
  const Fit fit = smallest_fit([&](const Fan& fan) { return block_fits(points, count, box, fan); });
  const int quarters = quarter_turns(fit, block_mass(points, count, centre, fit));

  const float tangent = fit.heading.tangent();
  for (int turn = 0; turn < problem.turns; ++turn) {
    const Pose pose(fit, quarters + 4 / problem.turns * turn);
    Point* aligned = problem.aligned + (int64_t(blockIdx.x) * problem.turns + turn) * count;
    for (int i = threadIdx.x; i < count; i += kThreads) {
      const Point p = points[i];
      const auto [u, v] = fit.offset(spot_of(p, centre), tangent);
      aligned[i] = {(pose.swaps ? v : u) * pose.x_scale, (pose.swaps ? u : v) * pose.y_scale,
                    is_present(p) ? p.z - centre.z : kNaN};
    }
  }
}

}  // namespace

void align_heading_cuda(const AlignHeadingProblem& problem, const CudaLaunch& launch) {
  launch_kernel(align_clouds, {problem.batch, kThreads}, launch, problem);
}

}  // namespace edge3d
