#include "cuda/cloud_parts.cuh"
#include "ops/drop_strays/cuda/block.cuh"

namespace edge3d {
namespace {

constexpr int kThreads = 512;

// What a part of a sweep tells the others.
struct Findings {
  float faces[kFaces][kWarp], distances[kWarp];
  int present;
  Point centre;
};

struct Job : DropStraysProblem {
  CloudParts clouds;
  Findings* findings;  // [batch, parts]

  __device__ const Point* own_points() const { return points + clouds.first_in_batch(); }
  __device__ Point* own_kept() const { return kept + clouds.first_in_batch(); }
  __device__ const Findings* cloud_findings() const {
    return findings + clouds.item() * clouds.parts;
  }
};

__global__ void __launch_bounds__(kThreads) drop_from_objects(const Job job) {
  drop_from_object(job, job.own_points(), job.own_kept());
}

// The same for a sweep, in three launches.

__global__ void __launch_bounds__(kThreads) report_faces(const Job job) {
  __shared__ Faces faces;
  Findings& own = job.findings[blockIdx.x];
  const int present = count_present(job.own_points(), job.clouds.length());
  if (threadIdx.x == 0) own.present = present;
  find_faces(job.own_points(), job.clouds.length(), job.most, faces);
  if (warp_index() < kFaces && lane_index() <= job.most)
    own.faces[warp_index()][lane_index()] = faces.of_rank(warp_index(), lane_index());
}

__device__ int suspects_in_sweep(const Job& job) {
  int present = 0;
  for (int part = lane_index(); part < job.clouds.parts; part += kWarp)
    present += job.cloud_findings()[part].present;
  return job.suspects(warp_sum(present));
}

// Calls use(a part's findings, a rank) for this thread's share.
template <class Use>
__device__ void for_each_finding(const Job& job, int suspects, const Use& use) {
  const int parts = job.clouds.parts;
  for (int i = threadIdx.x; i < parts * (suspects + 1); i += kThreads)
    use(job.cloud_findings()[i % parts], i / parts);
}

__global__ void __launch_bounds__(kThreads) report_distances(const Job job) {
  __shared__ Faces faces;
  __shared__ Distances distances;
  const int suspects = suspects_in_sweep(job);
  faces.find(suspects, [&](const auto& use) {
    for_each_finding(job, suspects, [&](const Findings& part, int rank) {
      const auto& f = part.faces;
      use({f[0][rank], f[1][rank], f[2][rank], f[3][rank], f[4][rank], f[5][rank]});
    });
  });
  const Point centre = centre_of(faces, suspects);
  find_distances(job.own_points(), job.clouds.length(), centre, suspects, distances);
  Findings& own = job.findings[blockIdx.x];
  if (threadIdx.x == 0) own.centre = centre;
  if (int(threadIdx.x) <= suspects) own.distances[threadIdx.x] = distances.of_rank(0, threadIdx.x);
}

__global__ void __launch_bounds__(kThreads) drop_from_parts(const Job job) {
  __shared__ Distances distances;
  const int suspects = suspects_in_sweep(job);
  distances.find(suspects, [&](const auto& use) {
    for_each_finding(job, suspects,
                     [&](const Findings& part, int rank) { use({part.distances[rank]}); });
  });
  write_unless_stray(job.own_points(), job.clouds.length(), job.findings[blockIdx.x].centre,
                     suspects, distances, job.own_kept());
}

}  // namespace

size_t drop_strays_cuda_workspace(int64_t batch, int64_t count) {
  return batch * CloudParts::most_for(count) * sizeof(Findings);
}

void drop_strays_cuda(const DropStraysProblem& problem, const CudaLaunch& launch) {
  const Job job{problem, CloudParts::of(problem.count), static_cast<Findings*>(launch.workspace)};
  const Grid grid{int64_t(problem.batch) * job.clouds.parts, kThreads};
  if (job.clouds.parts == 1) return launch_kernel(drop_from_objects, grid, launch, job);
  for (const auto kernel : {report_faces, report_distances, drop_from_parts})
    launch_kernel(kernel, grid, launch, job);
}

}  // namespace edge3d
