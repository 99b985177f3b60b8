#pragma once

#include <cmath>

#include "core/isa.h"
#include "core/operator.h"
#include "core/points.h"

namespace edge3d {

// Centres each cloud's bounding box and scales its farthest point to a distance of one.
struct NormalizeProblem {
  int batch;
  int count;
  const Point* points;
  Point* normalized;  // Absent points become NaN.
};

EDGE3D_SHARED float radius_from(float largest_squared_distance) {
  return largest_squared_distance > 0 ? sqrtf(largest_squared_distance) : 1;
}

EDGE3D_SHARED Point normalized(const Point& p, const Point& centre, float radius) {
  if (!is_present(p)) return {kNaN, kNaN, kNaN};
  return {(p.x - centre.x) / radius, (p.y - centre.y) / radius, (p.z - centre.z) / radius};
}

template <Isa>
void normalize_cpu(const NormalizeProblem& problem, const Threads& threads);

void normalize_cuda(const NormalizeProblem& problem, const CudaLaunch& launch);

}  // namespace edge3d
