#include "cuda/collective.cuh"
#include "ops/points_in_boxes/points_in_boxes.h"

namespace edge3d {
namespace {

constexpr int kWarps = 8;

// A block for each box. Each warp counts the box's points in its own stretch of the cloud, which
// tells it their ranks, and then goes over that stretch again to fill their slots.
__global__ void gather_boxes(const PointsInBoxesProblem problem) {
  const int64_t row = blockIdx.x;
  const Point* points = problem.points + row / problem.box_count * problem.count;
  const UprightBox<float> box = problem.boxes.at(row, problem.margin);
  Point* gathered = problem.gathered + row * problem.k;
  const int stretch = ceil_div(problem.count, kWarps);
  const int begin = warp_index() * stretch, end = lesser(begin + stretch, problem.count);

  int own = 0;
  for (int i = begin + lane_index(); i < end; i += kWarp) own += contains(box, points[i]);
  const Scan scan = block_scan(own);
  const int found = scan.total;
  if (threadIdx.x == 0) problem.counts[row] = found;
  if (found == 0) {
    for (int slot = threadIdx.x; slot < problem.k; slot += blockDim.x) gathered[slot] = Point{};
    return;
  }

  int before = warp_min(scan.before);
  for (int start = begin; start < end; start += kWarp) {
    const int i = start + lane_index();
    const bool is_inside = i < end && contains(box, points[i]);
    const Word inside = __ballot_sync(kAllLanes, is_inside);
    if (is_inside) {
      const int rank = before + __popc(inside & low_bits(lane_index()));
      int slot = int(ceil_div(int64_t(rank) * problem.k, found));
      for (; slot < problem.k && problem.rank_for(slot, found) == rank; ++slot) {
        gathered[slot] = in_frame_of(box, points[i]);
      }
    }
    before += __popc(inside);
  }
}

}  // namespace

void points_in_boxes_cuda(const PointsInBoxesProblem& problem, const CudaLaunch& launch) {
  launch_kernel(gather_boxes, {int64_t(problem.batch) * problem.box_count, kWarps * kWarp}, launch,
                problem);
}

}  // namespace edge3d
