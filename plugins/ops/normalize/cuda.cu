#include "cuda/cloud_parts.cuh"
#include "ops/normalize/cuda/block.cuh"

namespace edge3d {
namespace {

constexpr int kThreads = 512;

struct Job {
  CloudBoxes clouds;
  int32_t* farthest;  // [batch, parts]
  Point* normalized;
};

__global__ void __launch_bounds__(kThreads) report_farthest(const Job job) {
  const int32_t farthest =
      farthest_of(job.clouds.own_points(), job.clouds.length(), Centring(job.clouds.of_cloud()));
  if (threadIdx.x == 0) job.farthest[blockIdx.x] = farthest;
}

__global__ void __launch_bounds__(kThreads) normalize_points(const Job job) {
  const CloudBoxes& clouds = job.clouds;
  const Centring centring(clouds.of_cloud());
  int32_t farthest = 0;
  if (clouds.parts == 1) {
    farthest = farthest_of(clouds.own_points(), clouds.count, centring);
  } else {
    for (int part = lane_index(); part < clouds.parts; part += kWarp)
      farthest = greater(farthest, job.farthest[clouds.item() * clouds.parts + part]);
    farthest = warp_max(farthest);
  }
  write_normalized(clouds.own_points(), clouds.length(), centring, farthest,
                   job.normalized + clouds.first_in_batch());
}

}  // namespace

size_t normalize_cuda_workspace(int64_t batch, int64_t count) {
  return batch * CloudParts::most_for(count) * (sizeof(Box) + sizeof(int32_t));
}

void normalize_cuda(const NormalizeProblem& problem, const CudaLaunch& launch) {
  const CloudBoxes clouds{CloudParts::of(problem.count), problem.points,
                          static_cast<Box*>(launch.workspace)};
  const Grid grid{int64_t(problem.batch) * clouds.parts, kThreads};
  const Job job{clouds, reinterpret_cast<int32_t*>(clouds.of_parts + grid.blocks),
                problem.normalized};
  if (clouds.parts > 1) {
    launch_kernel(bound_parts<Job>, grid, launch, job);
    launch_kernel(report_farthest, grid, launch, job);
  }
  launch_kernel(normalize_points, grid, launch, job);
}

}  // namespace edge3d
