#include "core/variant.h"
#include "ops/fps/cuda/in_buckets.cuh"
#include "ops/fps/cuda/in_registers.cuh"

namespace edge3d {
namespace {

__global__ void keep_present(const FpsJob job) {
  write_kept(job.points(), job.problem.count, job.kept(), job.problem.samples,
             [&](int i) { return is_present(job.points()[i]); });
}

struct Memory {
  Memory(int64_t batch, int64_t count, int64_t samples, void* memory)
      : workspace(memory),
        tree(batch, count, workspace),
        orders(workspace.take<int32_t>(batch * samples)),
        scratch(workspace.take<int32_t>(batch * tree.padded)) {}

  Workspace workspace;
  PointTree tree;
  int32_t *orders, *scratch;
};

}  // namespace

size_t fps_cuda_workspace(int64_t batch, int64_t count, int64_t samples) {
  return Memory(batch, count, samples, nullptr).workspace.bytes();
}

void fps_cuda(const FpsProblem& problem, const CudaLaunch& launch) {
  const int count = problem.count;
  const Memory memory(problem.batch, count, problem.samples, launch.workspace);
  const PointTree& tree = memory.tree;
  const FpsJob job{problem, memory.orders, memory.scratch, tree.padded};
  if (problem.kept && count <= problem.samples)
    return launch_kernel(keep_present, {problem.batch, 256}, launch, job);

  if (count <= kMostInRegisters && !use_large_variant(false)) {
    const auto kernel = count <= 8 * kChoosingThreads    ? sample_in_registers<8>
                        : count <= 16 * kChoosingThreads ? sample_in_registers<16>
                                                         : sample_in_registers<32>;
    return launch_kernel(kernel, {problem.batch, kChoosingThreads, count * sizeof(Point)}, launch,
                         job);
  }
  tree.build(problem.points, launch);
  const int bucket_size = round_up(ceil_div(count, kMostBuckets), kChunk);
  const int warps = lesser(ceil_div(count, bucket_size), +kWarp);
  launch_kernel(sample_in_buckets, {problem.batch, warps * kWarp}, launch,
                BucketJob{job, tree.sorted, tree.nodes[0], bucket_size});
}

}  // namespace edge3d
