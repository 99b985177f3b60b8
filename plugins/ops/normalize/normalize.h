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

// Offsets from a cloud's centre, in a unit where their squares neither overflow nor underflow. That
// unit is a power of two, so it rounds nothing. The steps match the ONNX function body.
struct Centring {
  EDGE3D_SHARED explicit Centring(const Box& box) : centre(box.centre()) {
    const Point half = box.half_sides();
    const float longest = greater(greater(half.x, half.y), half.z);
    scale = longest > 0x1p60f ? 0x1p-70f : longest < 0x1p-40f ? 0x1p90f : 1;
  }

  template <class T>
  EDGE3D_SHARED Xyz<T> offset(const Xyz<T>& p) const {
    return {(p.x - centre.x) * scale, (p.y - centre.y) * scale, (p.z - centre.z) * scale};
  }

  template <class T>
  EDGE3D_SHARED T squared_length(const Xyz<T>& p) const {
    return squared_distance(offset(p), Point{});
  }

  EDGE3D_SHARED Point normalized(const Point& p, float radius) const {
    if (!is_present(p)) return {kNaN, kNaN, kNaN};
    const Point moved = offset(p);
    return {moved.x / radius, moved.y / radius, moved.z / radius};
  }

  Point centre;
  float scale;
};

EDGE3D_SHARED float radius_from(float largest_squared_length) {
  return largest_squared_length > 0 ? sqrtf(largest_squared_length) : 1;
}

template <Isa>
void normalize_cpu(const NormalizeProblem& problem, const Threads& threads);

void normalize_cuda(const NormalizeProblem& problem, const CudaLaunch& launch);
size_t normalize_cuda_workspace(int64_t batch, int64_t count);

}  // namespace edge3d
