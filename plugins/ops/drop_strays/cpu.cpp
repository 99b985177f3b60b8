#include <algorithm>
#include <array>
#include <functional>

#include "core/variant.h"
#include "cpu/point_columns.h"
#include "ops/drop_strays/drop_strays.h"

namespace edge3d {
namespace {

constexpr int kGroups = kMostStrays + 1;
constexpr int kGroupVectors = kGroups / kLanes;

// The value that `rank` others of the 32 exceed, or would but for ties.
float ranked(const float (&values)[kGroups], int rank) {
  Ints exceeding[kGroupVectors] = {};
  for (const float other : values) {
    for (int v = 0; v < kGroupVectors; ++v) exceeding[v] -= other > load(values + v * kLanes);
  }
  Floats least = splat(kInfinity);
  for (int v = 0; v < kGroupVectors; ++v)
    least = exceeding[v] <= rank ? lesser(load(values + v * kLanes), least) : least;
  return least_lane(least);
}

// The greatest of many keys, found without sorting them. `key(i)` gives a vector, NaN past the end.
template <class Key>
class Greatest {
 public:
  // Of 32 groups' maxima, the one of this rank is at most the key of this rank.
  Greatest(int count, int rank, const Key& key) : count_(count), rank_(rank), key_(key) {
    Floats maxima[kGroupVectors];
    std::ranges::fill(maxima, splat(-kInfinity));
    for (int first = 0; first < count; first += kGroups) {
      for (int v = 0; v < kGroupVectors && first + v * kLanes < count; ++v)
        maxima[v] = greater(key(first + v * kLanes), maxima[v]);
    }
    float values[kGroups];
    std::memcpy(values, maxima, sizeof values);
    top_ = *std::ranges::max_element(values);
    bound_ = ranked(values, rank);
  }

  float top() const { return top_; }
  float bound() const { return bound_; }

  // Falling, from the greatest to the one of this rank. They last until the next call.
  const float* sorted() const {
    thread_local Scratch<float> scratch;
    float* above = scratch.reserve(count_ + kGroups);
    int found = 0;
    for (int first = 0; first < count_; first += kLanes) {
      const Floats keys = key_(first);
      for (Word lanes = to_bits(keys > bound_); lanes; lanes &= lanes - 1)
        above[found++] = keys[__builtin_ctz(lanes)];
    }
    while (found <= rank_) above[found++] = bound_;
    std::partial_sort(above, above + rank_ + 1, above + found, std::greater());
    return above;
  }

 private:
  int count_, rank_;
  Key key_;
  float top_, bound_;
};

// Where a cloud's centre is, and the squared distance from it at which strays begin.
struct Reach {
  Point centre{};
  float squared = kInfinity;
};

Reach reach_of(const PointView cloud, int count, int suspects) {
  const auto along = [&](const float* column, float sign) {
    return Greatest(count, suspects, [=](int i) { return load(column + i) * sign; });
  };
  const std::array highs{along(cloud.x, 1), along(cloud.y, 1), along(cloud.z, 1)};
  const std::array lows{along(cloud.x, -1), along(cloud.y, -1), along(cloud.z, -1)};

  // Most clouds fill their box so well that the bounds alone rule out a gap. More than `suspects`
  // points lie at least half the trimmed box's longest side from its centre.
  double farthest = 0, nearest = 0;
  for (int axis = 0; axis < 3; ++axis) {
    const double high = highs[axis].top(), low = -lows[axis].top();
    const double inner_high = highs[axis].bound(), inner_low = -lows[axis].bound();
    const double rounding = greater(high, -low) * 0x1p-22;
    const double offset =
        rounding + greater(high - (low + inner_high) / 2, (high + inner_low) / 2 - low);
    const double half_side = greater((inner_high - inner_low) / 2, 0.0);
    farthest += offset * offset;
    nearest = greater(nearest, half_side * half_side);
  }
  const bool is_in_range = 1e-30 < nearest && farthest < 1e30;
  if (use_large_variant(true) && is_in_range && farthest < 3.99 * nearest) return {};

  const auto corner = [&](const auto& axes, float sign) {
    const auto at = [&](int axis) { return sign * axes[axis].sorted()[suspects]; };
    return Point{at(0), at(1), at(2)};
  };
  const Point centre = Box{corner(lows, -1), corner(highs, 1)}.centre();
  const Greatest distances(count, suspects,
                           [&](int i) { return squared_distance(cloud.vector(i), centre); });
  if (!(distances.top() > 4 * distances.bound())) return {};
  const float* falling = distances.sorted();
  for (int i = suspects; i > 0; --i) {
    if (is_gap(falling[i - 1], falling[i])) return {centre, falling[i]};
  }
  return {};
}

void drop_from_cloud(const DropStraysProblem& problem, const Point* points, Point* kept) {
  thread_local PointColumns cloud;
  const int present = cloud.assign(points, problem.count), suspects = problem.suspects(present);
  const Reach reach = suspects > 0 ? reach_of(cloud, present, suspects) : Reach{};
  if (reach.squared == kInfinity && present == problem.count) {
    std::copy_n(points, problem.count, kept);
    return;
  }
  for (int i = 0; i < problem.count; ++i)
    kept[i] = unless_stray(points[i], reach.centre, reach.squared);
}

}  // namespace

template <>
void drop_strays_cpu<kIsa>(const DropStraysProblem& problem, const Threads& threads) {
  threads.for_each(problem.batch, 3.0 * problem.count, [&](int64_t item) {
    const int64_t first = item * problem.count;
    drop_from_cloud(problem, problem.points + first, problem.kept + first);
  });
}

}  // namespace edge3d
