#include "cuda/cloud_parts.cuh"
#include "ops/voxelize/cuda/block.cuh"

namespace edge3d {
namespace {

constexpr int kThreads = 512;

struct Job : VoxelizeProblem {
  CloudBoxes clouds;

  EDGE3D_SHARED bool is_staged() const { return bits && grid_words() <= kMaxStagedWords; }
  // Otherwise the output is cleared beforehand.
  EDGE3D_SHARED bool writes_every_word() const { return is_staged() && clouds.parts == 1; }
};

__global__ void __launch_bounds__(kThreads) mark_staged_cells(const Job job) {
  const Word* staged =
      staged_grid(job, job.clouds.own_points(), job.clouds.length(), job.clouds.of_cloud());
  Word* bits = job.bits + job.clouds.item() * job.grid_words();
  for (int i = threadIdx.x; i < job.grid_words(); i += kThreads) {
    if (job.writes_every_word()) {
      bits[i] = staged[i];
    } else if (staged[i]) {
      atomicOr(bits + i, staged[i]);
    }
  }
}

__global__ void __launch_bounds__(kThreads) mark_cells(const Job job) {
  const int64_t item = job.clouds.item();
  for_each_cell(job, job.clouds.own_points(), job.clouds.length(), job.clouds.of_cloud(),
                [&](int row, int z) {
                  if (job.bits) return set_bit(job, job.bits + item * job.grid_words(), row, z);
                  job.occupancy[(item * job.size * job.size + row) * job.size + z] = 1;
                });
}

}  // namespace

size_t voxelize_cuda_workspace(int64_t batch, int64_t count) {
  return batch * CloudParts::most_for(count) * sizeof(Box);
}

void voxelize_cuda(const VoxelizeProblem& problem, const CudaLaunch& launch) {
  const Job job{
      problem,
      {CloudParts::of(problem.count), problem.points, static_cast<Box*>(launch.workspace)}};
  const int64_t size = job.size, blocks = int64_t(job.batch) * job.clouds.parts;
  const size_t grid_bytes = sizeof(Word) * (job.bits ? job.grid_words() : size * size * size);
  if (!job.writes_every_word()) {
    clear_memory(job.bits ? static_cast<void*>(job.bits) : job.occupancy, job.batch * grid_bytes,
                 launch);
  }
  if (job.clouds.parts > 1) launch_kernel(bound_parts<Job>, {blocks, kThreads}, launch, job);
  if (!job.is_staged()) return launch_kernel(mark_cells, {blocks, kThreads}, launch, job);
  launch_kernel(mark_staged_cells, {blocks, kThreads, grid_bytes}, launch, job);
}

}  // namespace edge3d
