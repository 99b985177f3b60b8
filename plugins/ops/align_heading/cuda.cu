#include "cuda/cloud_parts.cuh"
#include "ops/align_heading/align_heading.h"

namespace edge3d {
namespace {

// A warp tries kNarrowFan headings on its share of the points.
constexpr int kWarps = 3 * kWideFan / kNarrowFan;
constexpr int kThreads = kWarps * kWarp;

// An object goes through all stages in one launch. A sweep takes a launch for each, in which its
// parts read each other's findings from the stages before.
constexpr int kFans = 3, kMassStage = kFans, kLastStage = kMassStage + 1;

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

struct Findings {
  Sides sides[kFans][kWideFan];
  Xyz<int> mass;
};

struct Job : AlignHeadingProblem {
  CloudBoxes clouds;
  Findings* findings;  // [batch, parts]
  int stage;

  __device__ const Findings& findings_of(int part) const {
    return findings[clouds.item() * clouds.parts + part];
  }
};

// Of the block's part, at the heading whose number is the thread's.
__device__ Sides measure_part(const CloudBoxes& clouds, const Point& centre, const Fan& fan) {
  __shared__ Sides of_warp[kWarps][kNarrowFan];
  const int shares = fan.count == kWideFan ? kWarps * kNarrowFan / kWideFan : kWarps;
  const int group = warp_index() / shares, share = warp_index() - group * shares;
  const float own_tangent = fan[group * kNarrowFan + lane_index() % kNarrowFan].tangent();
  float tangents[kNarrowFan], reach[kNarrowFan][4];
#pragma unroll
  for (int k = 0; k < kNarrowFan; ++k) {
    tangents[k] = __shfl_sync(kAllLanes, own_tangent, k);
#pragma unroll
    for (float& side : reach[k]) side = -kInfinity;
  }
  const Point* points = clouds.own_points();
  const int length = clouds.length();
#pragma unroll 2
  for (int i = share * kWarp + lane_index(); i < length; i += shares * kWarp) {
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

// The fits last until the next call. Those of a stage that is still to come mean nothing.
__device__ const Fit* block_fits(const Job& job, const Box& box, const Fan& fan, int stage) {
  __shared__ Fit fits[kWideFan];
  const int i = threadIdx.x;
  Sides sides{};
  if (job.clouds.parts == 1 || stage == job.stage) {
    sides = measure_part(job.clouds, box.centre(), fan);
    if (stage == job.stage && i < fan.count) job.findings[blockIdx.x].sides[stage][i] = sides;
  } else {
    if (stage < job.stage && i < fan.count)
      sides =
          widest(job.clouds.parts, [&](int part) { return job.findings_of(part).sides[stage][i]; });
    __syncthreads();  // The last fits have been read.
  }
  if (i < fan.count) {
    const auto side = [&](int n) { return from_ordered(sides.reach[n]); };
    fits[i] = fit_at(fan[i], {{-side(0), -side(1)}, {side(2), side(3)}}, box);
  }
  __syncthreads();
  return fits;
}

// Two sums and a count. None overflows: a part has at most 2^20 points.
__device__ Xyz<int> weigh_part(const CloudBoxes& clouds, const Point& centre, const Fit& fit) {
  __shared__ Xyz<int> of_warp[kWarps];
  const auto warp_sums = [](const Xyz<int>& own) {
    return Xyz<int>{warp_sum(own.x), warp_sum(own.y), warp_sum(own.z)};
  };
  const float tangent = fit.heading.tangent(), steps = fit.steps();
  Xyz<int> sums{};
  for_each_point(clouds.own_points(), clouds.length(), [&](const Point& p, int) {
    if (!is_present(p)) return;
    const Spot<float> offset = fit.offset(spot_of(p, centre), tangent);
    sums.x += int(offset.u * steps), sums.y += int(offset.v * steps), ++sums.z;
  });
  sums = warp_sums(sums);
  if (lane_index() == 0) of_warp[warp_index()] = sums;
  __syncthreads();
  return warp_sums(lane_index() < kWarps ? of_warp[lane_index()] : Xyz<int>{});
}

__global__ void __launch_bounds__(kThreads, 2) align_clouds(const Job job) {
  const CloudBoxes& clouds = job.clouds;
  const Box box = clouds.of_cloud();
  const Point centre = box.centre();
  int stage = 0;
  const Fit fit = smallest_fit([&](const Fan& fan) { return block_fits(job, box, fan, stage++); });
  if (job.stage < kMassStage) return;

  Mass mass;
  if (clouds.parts == 1 || job.stage == kMassStage) {
    const Xyz<int> sums = weigh_part(clouds, centre, fit);
    if (job.stage == kMassStage) {
      if (threadIdx.x == 0) job.findings[blockIdx.x].mass = sums;
      return;
    }
    mass = {sums.x, sums.y, sums.z};
  } else {
    for (int part = 0; part < clouds.parts; ++part) {
      const Xyz<int> sums = job.findings_of(part).mass;
      mass.u += sums.x, mass.v += sums.y, mass.count += sums.z;
    }
  }

  const int quarters = quarter_turns(fit, mass);
  const float tangent = fit.heading.tangent();
  for (int turn = 0; turn < job.turns; ++turn) {
    const Pose pose(fit, quarters + 4 / job.turns * turn);
    Point* aligned = job.aligned + (clouds.item() * job.turns + turn) * job.count + clouds.begin();
    for_each_point(clouds.own_points(), clouds.length(), [&](const Point& p, int i) {
      const auto [u, v] = fit.offset(spot_of(p, centre), tangent);
      aligned[i] = {(pose.swaps ? v : u) * pose.x_scale, (pose.swaps ? u : v) * pose.y_scale,
                    is_present(p) ? p.z - centre.z : kNaN};
    });
  }
}

}  // namespace

size_t align_heading_cuda_workspace(int64_t batch, int64_t count) {
  return batch * CloudParts::most_for(count) * (sizeof(Findings) + sizeof(Box));
}

void align_heading_cuda(const AlignHeadingProblem& problem, const CudaLaunch& launch) {
  const CloudParts parts = CloudParts::of(problem.count);
  const Grid grid{int64_t(problem.batch) * parts.parts, kThreads};
  auto* findings = static_cast<Findings*>(launch.workspace);
  const CloudBoxes clouds{parts, problem.points, reinterpret_cast<Box*>(findings + grid.blocks)};
  Job job{problem, clouds, findings, parts.parts == 1 ? kLastStage : 0};
  if (parts.parts > 1) launch_kernel(bound_parts<Job>, grid, launch, job);
  for (; job.stage <= kLastStage; ++job.stage) launch_kernel(align_clouds, grid, launch, job);
}

}  // namespace edge3d
