#include "cuda/cloud_parts.cuh"
#include "cuda/greatest.cuh"
#include "ops/drop_strays/drop_strays.h"

namespace edge3d {
namespace {

constexpr int kThreads = 512;
constexpr int kFaces = 6;  // Of a box: the low ones, as negated coordinates, and the high ones.

using Faces = BlockGreatest<kFaces>;
using Distances = BlockGreatest<1>;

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
  __device__ const Findings* cloud_findings() const {
    return findings + clouds.item() * clouds.parts;
  }
};

__device__ int count_present(const Job& job) {
  int present = 0;
  for_each_point(job.own_points(), job.clouds.length(),
                 [&](const Point& p, int) { present += is_present(p); });
  return block_sum(present);
}

__device__ void find_faces(const Job& job, Faces& faces, int rank) {
  faces.find(rank, [&](const auto& use) {
    for_each_point(job.own_points(), job.clouds.length(), [&](const Point& p, int) {
      if (is_present(p)) use({-p.x, -p.y, -p.z, p.x, p.y, p.z});
    });
  });
}

__device__ Point centre_of(const Faces& faces, int rank) {
  const auto at = [&](int face) { return faces.of_rank(face, rank); };
  return Box{{-at(0), -at(1), -at(2)}, {at(3), at(4), at(5)}}.centre();
}

__device__ void find_distances(const Job& job, Distances& distances, const Point& centre,
                               int rank) {
  distances.find(rank, [&](const auto& use) {
    for_each_point(job.own_points(), job.clouds.length(), [&](const Point& p, int) {
      if (is_present(p)) use({squared_distance(p, centre)});
    });
  });
}

__device__ void write_kept(const Job& job, const Distances& distances, const Point& centre,
                           int suspects) {
  const int rank = lane_index();
  const bool ends_cloud = 0 < rank && rank <= suspects &&
                          is_gap(distances.of_rank(0, rank - 1), distances.of_rank(0, rank));
  const float squared_reach =
      float_of(warp_min(ends_cloud ? bits_of(distances.of_rank(0, rank)) : kInfinityBits));
  Point* kept = job.kept + job.clouds.first_in_batch();
  for_each_point(job.own_points(), job.clouds.length(),
                 [&](const Point& p, int i) { kept[i] = unless_stray(p, centre, squared_reach); });
}

__global__ void __launch_bounds__(kThreads) drop_from_objects(const Job job) {
  __shared__ Faces faces;
  __shared__ Distances distances;
  const int suspects = job.suspects(count_present(job));
  find_faces(job, faces, suspects);
  const Point centre = centre_of(faces, suspects);
  find_distances(job, distances, centre, suspects);
  write_kept(job, distances, centre, suspects);
}

// The same for a sweep, in three launches.

__global__ void __launch_bounds__(kThreads) report_faces(const Job job) {
  __shared__ Faces faces;
  Findings& own = job.findings[blockIdx.x];
  const int present = count_present(job);
  if (threadIdx.x == 0) own.present = present;
  find_faces(job, faces, job.most);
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
  find_distances(job, distances, centre, suspects);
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
  write_kept(job, distances, job.findings[blockIdx.x].centre, suspects);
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
