// A block for each turn of each cloud. Those of one cloud repeat each other's first steps, which
// costs nothing while there are multiprocessors to spare.
#include "cuda/cloud_parts.cuh"
#include "ops/align_heading/cuda/block.cuh"
#include "ops/binary_conv/cuda/first_layer.cuh"
#include "ops/drop_strays/cuda/block.cuh"
#include "ops/fps/cuda/kept.cuh"
#include "ops/normalize/cuda/block.cuh"
#include "ops/prepare_object/prepare_object.h"
#include "ops/voxelize/cuda/block.cuh"

namespace edge3d {
namespace {

struct Job : PrepareObjectProblem {
  bool does_last_stage;
  FirstLayerJob columns;
};

// Where the block's cloud is once strays are dropped and its heading is aligned.
__device__ const Point* posed_cloud(const Job& job, Point* own) {
  const int count = job.strays.count, turns = greater(job.turns, 1);
  const Point* points = job.strays.points + int64_t(blockIdx.x / turns) * count;
  if (job.strays.most) {
    drop_from_object(job.strays, points, own);
    points = own;
    __syncthreads();
  }
  if (job.turns) {
    alignment_of_object(points, count).write(points, count, 4 / turns * (blockIdx.x % turns), own);
    points = own;
    __syncthreads();
  }
  return points;
}

__device__ void sample(const Job& job, const Point* points, const Box& box, Point* own) {
  const int count = job.strays.count;
  const Centring centring(box);
  write_normalized(points, count, centring, farthest_of(points, count, centring), own);
  if (!job.does_last_stage) return;
  __syncthreads();
  write_kept(own, count, job.kept + int64_t(blockIdx.x) * job.samples, job.samples,
             [&](int i) { return is_present(own[i]); });
}

__device__ void convolve(const Job& job, const Point* points, const Box& box) {
  const int words = job.grid.grid_words();
  const Word* staged = staged_grid(job.grid, points, job.strays.count, box);
  for (int i = threadIdx.x; i < words; i += kAlignThreads)
    job.grid.bits[blockIdx.x * words + i] = staged[i];
  if (!job.does_last_stage) return;
  __syncthreads();
  const int warps = int(job.columns.warps) / gridDim.x;
  for (int warp = warp_index(); warp < warps; warp += kAlignWarps) {
    convolve_columns(job.columns, blockIdx.x * warps + warp,
                     dynamic_shared<Planes>()[warp_index()]);
    __syncwarp();
  }
}

__global__ void __launch_bounds__(kAlignThreads, 1) prepare_objects(const Job job) {
  Point* own = job.clouds + int64_t(blockIdx.x) * job.strays.count;
  const Point* points = posed_cloud(job, own);
  const Box box = block_bounding_box(points, job.strays.count);
  if (job.samples) return sample(job, points, box, own);
  convolve(job, points, box);
}

}  // namespace

StagesDone prepare_object_cuda(const PrepareObjectProblem& problem, const CudaLaunch& launch) {
  const int count = problem.strays.count;
  const int64_t blocks = int64_t(problem.strays.batch) * greater(problem.turns, 1);
  if (use_large_variant(count > CloudParts::kMostInObject || blocks > multiprocessor_count()) ||
      problem.grid.grid_words() > kMaxStagedWords) {
    return StagesDone::kNone;
  }
  Job job{problem, count <= problem.samples, {}};
  if (!problem.samples && FirstLayerJob::suits(problem.first_layer) &&
      has_binary_mma(prepare_objects)) {
    job.does_last_stage = true;
    job.columns = FirstLayerJob::of(problem.first_layer, 1);
  }
  const size_t shared_bytes = problem.samples ? 0
                                              : greater(problem.grid.grid_words() * sizeof(Word),
                                                        kAlignWarps * sizeof(Planes));
  launch_kernel(prepare_objects, {blocks, kAlignThreads, shared_bytes}, launch, job);
  return job.does_last_stage ? StagesDone::kAll : StagesDone::kAllButLast;
}

}  // namespace edge3d
