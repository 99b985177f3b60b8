#pragma once

#include "core/isa.h"
#include "core/operator.h"
#include "core/points.h"

namespace edge3d {

// Once FPS has taken every distinct point, the usual implementations repeat their first sample.
struct RepeatFirstProblem {
  int batch;
  int samples;
  const int64_t* indices;  // [batch, samples]
  const Point* sampled;    // [batch, samples], the points at those.
  int64_t* output;         // [batch, samples]

  // FPS takes no copy while a distinct point is left, so every later sample is a copy too.
  EDGE3D_SHARED bool is_copy(int64_t item, int sample) const {
    const Point *points = sampled + item * samples, own = points[sample];
    bool found = false;
    for (int i = 0; i < sample; ++i)
      found |= (points[i].x == own.x) & (points[i].y == own.y) & (points[i].z == own.z);
    return found;
  }
};

template <Isa>
void repeat_first_cpu(const RepeatFirstProblem& problem, const Threads& threads);

void repeat_first_cuda(const RepeatFirstProblem& problem, const CudaLaunch& launch);

}  // namespace edge3d
