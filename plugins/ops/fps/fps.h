// Farthest point sampling. Each point has a gap: its squared distance to the nearest one taken, as
// the bits of a float. A point that is taken or absent has a negative gap, so the choice is always
// the greatest gap with the lowest index, and the first is the first point present.
#pragma once

#include "core/isa.h"
#include "core/operator.h"
#include "core/points.h"

namespace edge3d {

constexpr int32_t kSpentGap = -1;

struct FpsProblem {
  int batch;
  int count;
  int samples;
  const Point* points;

  // Either all three of these, each [batch, samples] ...
  int64_t* indices;
  Point* sampled;
  Point* distinct;  // As `sampled`, with the repeats absent.

  // ... or only this: the samples in their order in the cloud, then absent points.
  Point* kept;

  // Writes sample `slot` of the item, given the `taken` indices that FPS found.
  template <class Index>
  EDGE3D_SHARED void write_sample(int64_t item, int slot, const Index* order, int taken) const {
    const int index = taken ? int(order[slot < taken ? slot : slot % taken]) : 0;
    const Point p = taken ? points[item * count + index] : Point{};
    const int64_t at = item * samples + slot;
    indices[at] = index;
    sampled[at] = p;
    distinct[at] = slot < taken ? p : Point{kNaN, kNaN, kNaN};
  }
};

template <Isa>
void fps_cpu(const FpsProblem& problem, const Threads& threads);

void fps_cuda(const FpsProblem& problem, const CudaLaunch& launch);
size_t fps_cuda_workspace(int64_t batch, int64_t count, int64_t samples);

}  // namespace edge3d
