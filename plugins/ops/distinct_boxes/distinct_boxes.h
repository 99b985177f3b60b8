#pragma once

#include "core/boxes.h"
#include "core/isa.h"
#include "core/operator.h"

namespace edge3d {

// Takes the best box that is left, k times, and each time discards its duplicates.
struct DistinctBoxesProblem {
  BoxList boxes;
  const float* scores;
  int64_t* indices;
  float* kept_scores;
  int batch, count, k;
  float margin;

  // Zero for an unused row.
  EDGE3D_SHARED float score(int64_t row) const { return greater(scores[row], 0.0f); }
};

// Two solid objects never hold each other's centre.
template <class T>
EDGE3D_SHARED auto are_duplicates(const UprightBox<float>& a, const UprightBox<T>& b) {
  return contains(a, b.centre) | contains(b, a.centre);
}

template <Isa>
void distinct_boxes_cpu(const DistinctBoxesProblem& problem, const Threads& threads);

void distinct_boxes_cuda(const DistinctBoxesProblem& problem, const CudaLaunch& launch);

}  // namespace edge3d
