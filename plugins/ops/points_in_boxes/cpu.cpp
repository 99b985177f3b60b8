#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <numeric>
#include <utility>
#include <vector>

#include "cpu/cloud.h"
#include "ops/points_in_boxes/points_in_boxes.h"

namespace edge3d {
namespace {

constexpr int kGroup = 64;         // Boxes that share one pass over the points.
constexpr int kSpanPoints = 8192;  // That one thread takes at a time.
constexpr int kRun = kWordBits;    // Points that are tested together.
constexpr int kFewBoxes = 6;       // Testing a run against these is quicker than asking each point.

// Which of a group's boxes reach into each strip along one axis. Points are tested only against
// the boxes that are in both their x strips and their y strips, which for most points is none.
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
      begun_[strips_of(splat(lows[i]))[0]] |= uint64_t{1} << i;
      unended_[strips_of(splat(highs[i]))[0]] |= uint64_t{1} << i;
    }
    std::partial_sum(begun_, begun_ + kStrips, begun_, std::bit_or());
    const auto backwards = std::rbegin(unended_);
    std::partial_sum(backwards, backwards + kStrips, backwards, std::bit_or());
  }

  // A NaN lands in the first.
  EDGE3D_INLINE Ints strips_of(Floats coordinates) const {
    const Floats places = coordinates * scale_ + float(kStrips / 2);
    return __builtin_convertvector(clamped(places, Floats{}, splat(float(kStrips - 1))), Ints);
  }

  EDGE3D_INLINE uint64_t boxes_in(int first, int last) const {
    return begun_[last] & unended_[first];
  }

  EDGE3D_INLINE uint64_t boxes_between(float low, float high) const {
    const Ints ends = strips_of(lane_numbers() == 0 ? splat(low) : splat(high));
    return boxes_in(ends[0], ends[1]);
  }

 private:
  static constexpr int kStrips = 1024;
  // The boxes that begin in each strip or before it, and those that end in it or after it.
  uint64_t begun_[kStrips] = {}, unended_[kStrips] = {};
  float scale_;
};

// The points of one run that lie in one box.
struct Hit {
  int first_point, box;
  Word lanes;
};

// What one span of the cloud has in the boxes.
struct alignas(64) Span {
  std::vector<Hit> hits;
  int found[kGroup];   // Points in each box.
  int before[kGroup];  // The same, in all earlier spans.
};

class Group {
 public:
  Group(const PointsInBoxesProblem& problem, int64_t item, int first_box)
      : problem_(problem),
        points_(problem.points + item * problem.count),
        first_row_(item * problem.box_count + first_box),
        count_(lesser(kGroup, problem.box_count - first_box)) {
    for (int i = 0; i < count_; ++i) boxes_[i] = problem.boxes.at(first_row_ + i, problem.margin);
  }

  void gather(const Threads& threads) const {
    thread_local std::vector<Span> kept;
    kept.resize(greater<size_t>(kept.size(), ceil_div(problem_.count, kSpanPoints)));
    const std::span spans(kept.data(), ceil_div(problem_.count, kSpanPoints));
    const Strips along_x(boxes_, count_, true), along_y(boxes_, count_, false);
    threads.for_each(spans.size(), Threads::kTaskNanoseconds, [&](int64_t span) {
      find_hits(along_x, along_y, int(span) * kSpanPoints, spans[span]);
    });
    for (int box = 0; box < count_; ++box) {
      int found = 0;
      for (Span& span : spans) span.before[box] = std::exchange(found, found + span.found[box]);
      problem_.counts[first_row_ + box] = found;
      if (!found) std::fill_n(slots_of(box), problem_.k, Point{});
    }
    threads.for_each(spans.size(), Threads::kTaskNanoseconds,
                     [&](int64_t span) { fill_slots(spans[span]); });
  }

 private:
  Point* slots_of(int box) const { return problem_.gathered + (first_row_ + box) * problem_.k; }

  void find_hits(const Strips& along_x, const Strips& along_y, int start, Span& span) const {
    const int count = lesser(kSpanPoints, problem_.count - start);
    span.hits.clear();
    std::ranges::fill(span.found, 0);
    const int whole = count / kRun * kRun;
    Point tail[kRun];
    std::fill(std::copy(points_ + start + whole, points_ + start + count, tail), tail + kRun,
              Point{kNaN, kNaN, kNaN});
    const auto run_at = [&](int first) { return first < whole ? points_ + start + first : tail; };

    // A sensor's consecutive points lie together, so one rectangle rules out most boxes for a run.
    uint64_t boxes_near[kSpanPoints / kRun];
    for (int first = 0; first < count; first += kRun) {
      VectorBox lanes;
      EDGE3D_UNROLL
      for (int i = 0; i < kRun; i += kLanes) lanes.include(load_points(run_at(first) + i));
      const auto [low, high] = lanes.reduced();
      boxes_near[first / kRun] =
          along_x.boxes_between(low.x, high.x) & along_y.boxes_between(low.y, high.y);
    }
    for (int first = 0; first < count; first += kRun) {
      uint64_t near = boxes_near[first / kRun];
      if (!near) continue;
      Xyz<Floats> run[kRun / kLanes];
      EDGE3D_UNROLL
      for (int i = 0; i < kRun; i += kLanes) run[i / kLanes] = load_points(run_at(first) + i);
      if (std::popcount(near) > kFewBoxes) {
        near = 0;
        for (const Xyz<Floats>& p : run) near |= boxes_near_any(along_x, along_y, p);
      }
      for (; near; near &= near - 1) {
        const int box = std::countr_zero(near);
        const Word lanes = to_word([&](int i) { return contains(boxes_[box], run[i / kLanes]); });
        if (lanes) span.hits.push_back({start + first, box, lanes});
        span.found[box] += std::popcount(lanes);
      }
    }
  }

  EDGE3D_INLINE static uint64_t boxes_near_any(const Strips& along_x, const Strips& along_y,
                                               const Xyz<Floats>& p) {
    const Ints xs = along_x.strips_of(p.x), ys = along_y.strips_of(p.y);
    uint64_t near = 0;
    for (int i = 0; i < kLanes; ++i)
      near |= along_x.boxes_in(xs[i], xs[i]) & along_y.boxes_in(ys[i], ys[i]);
    return near;
  }

  // Those whose point is in this span.
  void fill_slots(const Span& span) const {
    struct Progress {
      int found, passed;  // The box's points: in all, and before the current hit.
      int slot, rank;     // The next slot, and which of the points it takes.
    } progress[kGroup];
    for (int box = 0; box < count_; ++box) {
      const int found = int(problem_.counts[first_row_ + box]), passed = span.before[box];
      const int slot = int(ceil_div(int64_t(passed) * problem_.k, greater(found, 1)));
      progress[box] = {found, passed, slot, problem_.rank_for(slot, found)};
    }
    for (const auto [first_point, box, lanes] : span.hits) {
      auto& [found, passed, slot, rank] = progress[box];
      const int end = passed + std::popcount(lanes);
      for (Word left = lanes; rank < end; rank = problem_.rank_for(++slot, found)) {
        for (; passed < rank; ++passed) left &= left - 1;
        slots_of(box)[slot] =
            in_frame_of(boxes_[box], points_[first_point + std::countr_zero(left)]);
      }
      passed = end;
    }
  }

  const PointsInBoxesProblem& problem_;
  const Point* points_;
  int64_t first_row_;
  int count_;
  UprightBox<float> boxes_[kGroup];
};

}  // namespace

template <>
void points_in_boxes_cpu<kIsa>(const PointsInBoxesProblem& problem, const Threads& threads) {
  for (int item = 0; item < problem.batch; ++item) {
    for (int box = 0; box < problem.box_count; box += kGroup)
      Group(problem, item, box).gather(threads);
  }
}

}  // namespace edge3d
