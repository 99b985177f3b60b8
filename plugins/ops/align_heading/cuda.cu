#include "cuda/cloud_parts.cuh"
#include "ops/align_heading/cuda/block.cuh"

namespace edge3d {
namespace {

// A sweep takes a launch for each stage, in which its parts read each other's findings from the
// stages before.
constexpr int kFans = 3, kMassStage = kFans, kLastStage = kMassStage + 1;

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

__device__ void write_turns(const Job& job, const Alignment& alignment) {
  const CloudBoxes& clouds = job.clouds;
  for (int turn = 0; turn < job.turns; ++turn) {
    Point* aligned = job.aligned + (clouds.item() * job.turns + turn) * job.count + clouds.begin();
    alignment.write(clouds.own_points(), clouds.length(), 4 / job.turns * turn, aligned);
  }
}

__global__ void __launch_bounds__(kAlignThreads, 2) align_objects(const Job job) {
  write_turns(job, alignment_of_object(job.clouds.own_points(), job.count));
}

__global__ void __launch_bounds__(kAlignThreads, 1) align_parts(const Job job) {
  const CloudBoxes& clouds = job.clouds;
  Findings& own = job.findings[blockIdx.x];
  const Box box = clouds.of_cloud();
  const int i = threadIdx.x;
  int stage = 0;
  // The fits of a stage that is not yet over mean nothing.
  const Fit fit = smallest_fit([&](const Fan& fan) {
    Sides sides{};
    if (stage == job.stage) {
      sides = measure_sides(clouds.own_points(), clouds.length(), box.centre(), fan);
      if (i < fan.count) own.sides[stage][i] = sides;
    } else if (stage < job.stage && i < fan.count) {
      sides = widest(clouds.parts, [&](int part) { return job.findings_of(part).sides[stage][i]; });
    }
    ++stage;
    __syncthreads();
    return block_fits(sides, fan, box);
  });

  if (job.stage == kMassStage) {
    const Xyz<int> sums = weigh(clouds.own_points(), clouds.length(), box.centre(), fit);
    if (i == 0) own.mass = sums;
  } else if (job.stage == kLastStage) {
    Mass mass;
    for (int part = 0; part < clouds.parts; ++part) {
      const Xyz<int> sums = job.findings_of(part).mass;
      mass.u += sums.x, mass.v += sums.y, mass.count += sums.z;
    }
    write_turns(job, {box.centre(), fit, quarter_turns(fit, mass)});
  }
}

}  // namespace

size_t align_heading_cuda_workspace(int64_t batch, int64_t count) {
  return batch * CloudParts::most_for(count) * (sizeof(Findings) + sizeof(Box));
}

void align_heading_cuda(const AlignHeadingProblem& problem, const CudaLaunch& launch) {
  const CloudParts parts = CloudParts::of(problem.count);
  const Grid grid{int64_t(problem.batch) * parts.parts, kAlignThreads};
  auto* findings = static_cast<Findings*>(launch.workspace);
  const CloudBoxes clouds{parts, problem.points, reinterpret_cast<Box*>(findings + grid.blocks)};
  Job job{problem, clouds, findings, 0};
  if (parts.parts == 1) return launch_kernel(align_objects, grid, launch, job);
  launch_kernel(bound_parts<Job>, grid, launch, job);
  for (; job.stage <= kLastStage; ++job.stage) launch_kernel(align_parts, grid, launch, job);
}

}  // namespace edge3d
