// One block takes a whole object, in one launch. A sweep is cut into parts, with a block for each,
// and a further launch wherever the parts must hear from each other.
#pragma once

#include "core/variant.h"
#include "cuda/collective.cuh"

namespace edge3d {

struct CloudParts {
  static constexpr int kMost = 2 * kWarp;
  static constexpr int kMostInObject = 8192;

  int count;  // Points in each cloud.
  int parts;  // Of each cloud.
  int size;   // Of each part but the last ones.

  static int most_for(int64_t count) { return clamped<int64_t>(ceil_div(count, 2048), 2, kMost); }
  static CloudParts cut(int count, int parts) { return {count, parts, ceil_div(count, parts)}; }
  static CloudParts of(int count) {
    return cut(count, use_large_variant(count > kMostInObject) ? most_for(count) : 1);
  }

  // The rest describe this block's part.
  __device__ int64_t item() const { return parts == 1 ? blockIdx.x : blockIdx.x / parts; }
  __device__ int part() const { return blockIdx.x - item() * parts; }
  __device__ int begin() const { return lesser(part() * size, count); }
  __device__ int length() const { return lesser(size, count - begin()); }
  __device__ int64_t first_in_batch() const { return item() * count + begin(); }
};

// The bounding boxes of clouds, whether or not they are cut.
struct CloudBoxes : CloudParts {
  const Point* points;
  Box* of_parts;  // [batch, parts], which `bound_parts` fills if the clouds are cut.

  __device__ const Point* own_points() const { return points + first_in_batch(); }

  __device__ Box of_cloud() const {
    if (parts == 1) return block_bounding_box(own_points(), count);
    Box box;
    for (int i = lane_index(); i < parts; i += kWarp) box.include(of_parts[item() * parts + i]);
    return warp_box(box);
  }
};

template <class Job>
__global__ void bound_parts(const Job job) {
  const Box box = block_bounding_box(job.clouds.own_points(), job.clouds.length());
  if (threadIdx.x == 0) job.clouds.of_parts[blockIdx.x] = box;
}

}  // namespace edge3d
