#pragma once

#include "core/boxes.h"
#include "core/isa.h"
#include "core/operator.h"

namespace edge3d {

// k of each box's points, evenly spaced by index and in the box's own frame.
struct PointsInBoxesProblem {
  const Point* points;
  BoxList boxes;
  Point* gathered;
  int64_t* counts;
  int batch, count, box_count, k;
  float margin;

  // Which of a box's `found` points fills a slot.
  EDGE3D_SHARED int rank_for(int slot, int found) const { return int(int64_t(slot) * found / k); }
};

template <Isa>
void points_in_boxes_cpu(const PointsInBoxesProblem& problem, const Threads& threads);

void points_in_boxes_cuda(const PointsInBoxesProblem& problem, const CudaLaunch& launch);
size_t points_in_boxes_cuda_workspace(int64_t batch, int64_t count, int64_t boxes);

}  // namespace edge3d
