#pragma once

#include "core/isa.h"
#include "core/operator.h"
#include "core/points.h"

namespace edge3d {

constexpr int kMostStrays = 31;  // With the first point that stays, one for each lane of a warp.

// Marks as absent the few points that lie far outside the rest of their cloud.
struct DropStraysProblem {
  int batch;
  int count;
  int most;
  const Point* points;
  Point* kept;

  // How many points may be strays, and so take no part in placing the centre.
  EDGE3D_SHARED int suspects(int present) const { return lesser(most, (present - 1) / 3); }
};

// Whether an empty shell as thick as its inner radius lies between two squared distances.
EDGE3D_SHARED bool is_gap(float outer, float inner) { return inner > 0 && outer > 4 * inner; }

EDGE3D_SHARED Point unless_stray(const Point& p, const Point& centre, float squared_reach) {
  const bool stays = is_present(p) && squared_distance(p, centre) <= squared_reach;
  return stays ? p : Point{kNaN, kNaN, kNaN};
}

template <Isa>
void drop_strays_cpu(const DropStraysProblem& problem, const Threads& threads);

void drop_strays_cuda(const DropStraysProblem& problem, const CudaLaunch& launch);
size_t drop_strays_cuda_workspace(int64_t batch, int64_t count);

}  // namespace edge3d
