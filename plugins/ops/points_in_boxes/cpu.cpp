#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

#include "cpu/cloud.h"
#include "ops/points_in_boxes/points_in_boxes.h"

namespace edge3d {
namespace {

constexpr int kGroup = 64;  // Boxes that share one pass over the points.

// Which of a group's boxes reach into each strip along one axis. A point is tested only against
// the boxes that are in both its x strip and its y strip, which for most points is none.
class Strips {
 public:
  Strips(const UprightBox<float>* boxes, int count, bool along_x) {
    float lows[kGroup], highs[kGroup], farthest = 1e-6f;
    for (int i = 0; i < count; ++i) {
      const UprightBox<float>& box = boxes[i];
      const float cos = std::abs(box.cos), sin = std::abs(box.sin);
      const float centre = along_x ? box.centre.x : box.centre.y;
      // The slack covers rounding, and a heading that is nearly of unit length.
      const float reach = 1.01f * (along_x ? cos * box.half.x + sin * box.half.y
                                           : sin * box.half.x + cos * box.half.y);
      const float extent = std::abs(centre) + std::abs(reach);
      const bool is_bounded = extent < kInfinity && std::abs(cos * cos + sin * sin - 1) < 1e-3f;
      lows[i] = is_bounded ? centre - reach : -kInfinity;
      highs[i] = is_bounded ? centre + reach : kInfinity;
      if (is_bounded) farthest = greater(farthest, extent);
    }
    scale_ = (kStrips / 2 - 2) / farthest;
    for (int i = 0; i < count; ++i) {
      const int last = strips_of(splat(highs[i]))[0];
      for (int strip = strips_of(splat(lows[i]))[0]; strip <= last; ++strip) {
        boxes_[strip] |= uint64_t{1} << i;
      }
    }
  }

  // A NaN lands in the first.
  EDGE3D_INLINE Ints strips_of(Floats coordinates) const {
    const Floats places = coordinates * scale_ + float(kStrips / 2);
    return __builtin_convertvector(clamped(places, Floats{}, splat(float(kStrips - 1))), Ints);
  }

  EDGE3D_INLINE uint64_t boxes_in(int strip) const { return boxes_[strip]; }

 private:
  static constexpr int kStrips = 1024;
  uint64_t boxes_[kStrips] = {};
  float scale_;
};

void gather_group(const PointsInBoxesProblem& problem, int item, int first_box) {
  const int count = lesser(kGroup, problem.box_count - first_box);
  const int64_t first_row = int64_t(item) * problem.box_count + first_box;
  const Point* points = problem.points + int64_t(item) * problem.count;

  thread_local std::vector<int32_t> kept_members[kGroup];
  std::vector<int32_t>* members = kept_members;
  UprightBox<float> boxes[kGroup];
  for (int i = 0; i < count; ++i) {
    boxes[i] = problem.boxes.at(first_row + i, problem.margin);
    members[i].clear();
  }

  const Strips along_x(boxes, count, true), along_y(boxes, count, false);
  for_each_vector(points, problem.count, [&](int first, const Xyz<Floats>& p) {
    int32_t xs[kLanes], ys[kLanes];
    store(xs, along_x.strips_of(p.x));
    store(ys, along_y.strips_of(p.y));
    uint64_t near = 0;
    EDGE3D_UNROLL
    for (int lane = 0; lane < kLanes; ++lane) {
      near |= along_x.boxes_in(xs[lane]) & along_y.boxes_in(ys[lane]);
    }
    for (; near; near &= near - 1) {
      const int i = std::countr_zero(near);
      Word lanes = to_bits(contains(boxes[i], p)) & low_bits(problem.count - first);
      for (; lanes; lanes &= lanes - 1) members[i].push_back(first + std::countr_zero(lanes));
    }
  });

  for (int i = 0; i < count; ++i) {
    const int found = int(members[i].size());
    problem.counts[first_row + i] = found;
    Point* gathered = problem.gathered + (first_row + i) * problem.k;
    for (int slot = 0; slot < problem.k; ++slot) {
      gathered[slot] =
          found ? in_frame_of(boxes[i], points[members[i][problem.rank_for(slot, found)]])
                : Point{};
    }
  }
}

}  // namespace

template <>
void points_in_boxes_cpu<kIsa>(const PointsInBoxesProblem& problem, const Threads& threads) {
  const int groups = ceil_div(problem.box_count, kGroup);
  threads.for_each(int64_t(problem.batch) * groups, 2.0 * problem.count, [&](int64_t task) {
    gather_group(problem, int(task / groups), int(task % groups) * kGroup);
  });
}

}  // namespace edge3d
