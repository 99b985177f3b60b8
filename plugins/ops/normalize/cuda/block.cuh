// What a block does to its points, which are a whole object or a part of a sweep.
#pragma once

#include "cuda/collective.cuh"
#include "ops/normalize/normalize.h"

namespace edge3d {
namespace {

// The bits of the greatest squared length.
__device__ inline int32_t farthest_of(const Point* points, int count, const Centring& centring) {
  int32_t farthest = 0;
  for_each_point(points, count, [&](const Point& p, int) {
    if (is_present(p)) farthest = greater(farthest, bits_of(centring.squared_length(p)));
  });
  return block_max(farthest);
}

__device__ inline void write_normalized(const Point* points, int count, const Centring& centring,
                                        int32_t farthest, Point* normalized) {
  const float radius = radius_from(float_of(farthest));
  for_each_point(points, count,
                 [&](const Point& p, int i) { normalized[i] = centring.normalized(p, radius); });
}

}  // namespace
}  // namespace edge3d
