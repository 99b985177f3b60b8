// The spatial index of FPS, kNN and ball query: small leaves of nearby points, under a tree of
// bounding boxes that is wide enough to test a node's children in a few vectors.
#pragma once

#include <algorithm>
#include <bit>
#include <vector>

#include "core/cells.h"
#include "cpu/point_columns.h"

namespace edge3d {
namespace {

// The bits of squared distances from a vector of points to a region: a Point, or a Box's nearest.
EDGE3D_INLINE Ints distances_to(const Xyz<Floats>& points, const Point& p) {
  return (Ints)squared_distance(points, p);
}

EDGE3D_INLINE Ints distances_to(const Xyz<Floats>& points, const Box& box) {
  const auto corner = [](const Point& p) {
    return Xyz<Floats>{splat(p.x), splat(p.y), splat(p.z)};
  };
  return (Ints)squared_distance_to_box(corner(box.low), corner(box.high), points);
}

class PointTree {
 public:
  static constexpr int kLeafSize = 64;
  static constexpr int kFanOut = kWordBits;
  static constexpr int kMaxLevels = 8;

  // The boxes of kFanOut siblings.
  struct alignas(64) Family {
    float low[3][kFanOut], high[3][kFanOut];

    // Of the children from `first`. NaN where there is no child.
    EDGE3D_INLINE Ints distances(int first, const Point& p) const {
      return (Ints)squared_distance_to_box(corners(low, first), corners(high, first), p);
    }

    // The same from a box, whose nearest point to a child is its nearest to the child's corner.
    EDGE3D_INLINE Ints distances(int first, const Box& box) const {
      const Xyz<Floats> from = corners(low, first);
      const Xyz<Floats> nearest{clamped(from.x, splat(box.low.x), splat(box.high.x)),
                                clamped(from.y, splat(box.low.y), splat(box.high.y)),
                                clamped(from.z, splat(box.low.z), splat(box.high.z))};
      return (Ints)squared_distance_to_box(from, corners(high, first), nearest);
    }

    EDGE3D_INLINE Ints distances_to_child(int child, const Xyz<Floats>& points) const {
      const auto corner = [&](const float (&c)[3][kFanOut]) {
        return Xyz<Floats>{splat(c[0][child]), splat(c[1][child]), splat(c[2][child])};
      };
      return (Ints)squared_distance_to_box(corner(low), corner(high), points);
    }

    EDGE3D_INLINE static Xyz<Floats> corners(const float (&c)[3][kFanOut], int first) {
      return {load(c[0] + first), load(c[1] + first), load(c[2] + first)};
    }
  };

  // A range of points(), filled up to whole vectors.
  struct Leaf {
    int begin, count;
    int end() const { return begin + round_up(count, kLanes); }
  };

  // Reorders `cloud`, which holds `count` present points.
  void build(PointColumns& cloud, int count) {
    spare_.reserve(count);
    cell_numbers_ = cell_scratch_.reserve(count + kLanes);
    runs_.clear();
    split(cloud, spare_, 0, count, 0);
    gather_leaves();
    build_levels();
  }

  const PointColumns& points() const { return points_; }
  const std::vector<Leaf>& leaves() const { return leaves_; }

  // Level 0 holds the leaves' boxes. Node n of a level is the parent of family n on the one below.
  int top_level() const { return top_level_; }
  int family_count() const { return int(families_.size()); }
  int family_count(int level) const {
    return (level == top_level_ ? family_count() : first_family_[level + 1]) - first_family_[level];
  }
  int family_number(int level, int index) const { return first_family_[level] + index; }
  const Family& family(int level, int index) const {
    return families_[family_number(level, index)];
  }

  // The least id under each child of a family.
  const int32_t* least_ids(int level, int index) const {
    return least_ids_.data() + family_number(level, index) * kFanOut;
  }

  // Calls visit(leaf) for each leaf whose box is within a squared distance, given as its bits,
  // until that returns false. Returns whether it never did. A `last_id` passes over the leaves
  // whose ids are all above it.
  template <class Region, class Visit, class... LastId>
  bool for_each_leaf_within(const Region& p, int32_t bound, const Visit& visit,
                            LastId... last_id) const {
    return visit_family(top_level_, 0, p, bound, visit, last_id...);
  }

  // A leaf close to `p`, though not always the closest.
  int leaf_near(const Point& p) const {
    int best = INT32_MAX, leaf = 0;
    approach(top_level_, 0, p, best, leaf);
    return leaf;
  }

 private:
  struct Run {
    const PointColumns* columns;
    int begin, end;
  };

  // A large range's cells are 16 times smaller at each depth, so this spans float32's distances.
  static constexpr int kMaxDepth = 52;

  // Sorts a range into cells, from one buffer to the other. Crowded cells are split again in their
  // own box, so a far outlier costs one more pass and no more.
  void split(PointColumns& from, PointColumns& to, int begin, int end, int depth) {
    const bool may_split = end - begin > kLeafSize && depth < kMaxDepth;
    const Box box = may_split ? box_of(from, begin, end) : Box{{}, {}};
    if (squared_distance(box.low, box.high) == 0) {
      for (int i = begin; i < end; i += kLeafSize)
        runs_.push_back({&from, i, lesser(i + kLeafSize, end)});
      return;
    }
    const int cuts = lesser<int>(std::bit_width(unsigned(end - begin) / 8), Cells::kMaxCuts - 1);
    int* starts = count_cells(from, begin, end, Cells(box, cuts), cuts, starts_[depth]);
    for (int i = begin; i < end; ++i)
      to.set(starts[cell_numbers_[i] + 1]++, from.point(i), from.ids[i]);
    take_cells(to, from, starts, 1 << cuts, depth);
  }

  // Leaves cell c's start in entry c + 1. Placing the points then moves it on to the next cell's.
  int* count_cells(const PointColumns& from, int begin, int end, const Cells& cells, int cuts,
                   Scratch<int>& scratch) {
    const int count = 1 << cuts;
    int* starts = scratch.reserve(count + 2);
    std::fill_n(starts, count + 2, 0);
    uint16_t* parts[3];
    for (int axis = 0; axis < 3; ++axis) {
      parts[axis] = parts_[axis].reserve(cells.slices(axis));
      for (int slice = 0; slice < cells.slices(axis); ++slice)
        parts[axis][slice] = cells.part(axis, slice);
    }
    for (int i = begin; i < end; i += kLanes) {
      const Xyz<Floats> at = cells.position(from.vector(i));
      int32_t slices[3][kLanes];
      store(slices[0], __builtin_convertvector(at.x, Ints));
      store(slices[1], __builtin_convertvector(at.y, Ints));
      store(slices[2], __builtin_convertvector(at.z, Ints));
      for (int lane = 0; lane < lesser(kLanes, end - i); ++lane) {
        const int cell =
            parts[0][slices[0][lane]] | parts[1][slices[1][lane]] | parts[2][slices[2][lane]];
        cell_numbers_[i + lane] = cell;
        ++starts[cell + 2];
      }
    }
    starts[0] = starts[1] = begin;
    for (int cell = 2; cell <= count; ++cell) starts[cell] += starts[cell - 1];
    return starts;
  }

  // The largest blocks of cells that fit a leaf become leaves.
  void take_cells(PointColumns& sorted, PointColumns& spare, const int* starts, int cells,
                  int depth) {
    const int begin = starts[0], end = starts[cells];
    if (cells == 1 || end - begin <= kLeafSize) return split(sorted, spare, begin, end, depth + 1);
    take_cells(sorted, spare, starts, cells / 2, depth);
    take_cells(sorted, spare, starts + cells / 2, cells / 2, depth);
  }

  static Box box_of(const PointColumns& columns, int begin, int end) {
    VectorBox box;
    for (int i = begin; i < end; i += kLanes) box.include(columns.vector(lesser(i, end - kLanes)));
    return box.reduced();
  }

  void gather_leaves() {
    leaves_.clear();
    for (const Run& run : runs_)
      leaves_.push_back({leaves_.empty() ? 0 : leaves_.back().end(), run.end - run.begin});
    points_.reserve(leaves_.back().end());
    for (size_t n = 0; n < runs_.size(); ++n) {
      const auto [columns, begin, end] = runs_[n];
      int to = leaves_[n].begin;
      for (int i = begin; i < end; i += kLanes, to += kLanes) {
        points_.set_vector(to, columns->vector(i), load(columns->ids + i));
      }
      points_.fill_vector(leaves_[n].begin + leaves_[n].count);
    }
  }

  int32_t least_id_of(const Leaf& leaf) const {
    Ints least = load(points_.ids + leaf.begin);
    for (int i = leaf.begin + kLanes; i < leaf.end(); i += kLanes)
      least = lesser(least, load(points_.ids + i));
    return least_lane(least);
  }

  void build_levels() {
    boxes_.clear();
    for (const Leaf& leaf : leaves_) boxes_.push_back(box_of(points_, leaf.begin, leaf.end()));
    families_.clear();
    least_ids_.clear();
    for (const Leaf& leaf : leaves_) least_ids_.push_back(least_id_of(leaf));
    for (top_level_ = 0;; ++top_level_) {
      first_family_[top_level_] = int(families_.size());
      const int nodes = int(boxes_.size()), parents = ceil_div(nodes, kFanOut);
      for (int parent = 0; parent < parents; ++parent)
        boxes_[parent] = add_family(parent * kFanOut, nodes);
      least_ids_.resize(families_.size() * kFanOut, PointView::kFiller);
      if (parents == 1) return;
      for (int parent = 0; parent < parents; ++parent) {
        const int32_t* children = least_ids(top_level_, parent);
        least_ids_.push_back(int32_t{*std::min_element(children, children + kFanOut)});
      }
      boxes_.resize(parents);
    }
  }

  // Returns the box around the family.
  Box add_family(int first, int nodes) {
    Family& family = families_.emplace_back();
    Box whole;
    for (int child = 0; child < kFanOut; ++child) {
      Box box{{kNaN, kNaN, kNaN}, {kNaN, kNaN, kNaN}};
      if (first + child < nodes) whole.include(box = boxes_[first + child]);
      family.low[0][child] = box.low.x, family.low[1][child] = box.low.y,
      family.low[2][child] = box.low.z;
      family.high[0][child] = box.high.x, family.high[1][child] = box.high.y,
      family.high[2][child] = box.high.z;
    }
    return whole;
  }

  template <class Region, class Visit, class... LastId>
  __attribute__((flatten)) bool visit_family(int level, int index, const Region& p, int32_t bound,
                                             const Visit& visit, LastId... last_id) const {
    const Family& children = family(level, index);
    Word near = ~to_word([&](int c) __attribute__((always_inline)) {
      return ((children.distances(c, p) > bound) | ... |
              (load(least_ids(level, index) + c) > last_id));
    });
    for (; near; near &= near - 1) {
      const int child = index * kFanOut + std::countr_zero(near);
      if (!(level ? visit_family(level - 1, child, p, bound, visit, last_id...)
                  : visit(leaves_[child])))
        return false;
    }
    return true;
  }

  // Siblings' boxes overlap, so the nearest may not hold the nearest leaf. Others are tried while
  // they could be several times nearer than the best leaf so far.
  void approach(int level, int index, const Point& p, int32_t& best, int& leaf) const {
    constexpr int32_t kQuarter = 2 << 23;  // In the bits of a float.
    int32_t keys[kFanOut];
    for (int c = 0; c < kFanOut; c += kLanes) {
      store(keys + c, (family(level, index).distances(c, p) & -kFanOut) | (lane_numbers() + c));
    }
    while (true) {
      Ints least = load(keys);
      for (int c = kLanes; c < kFanOut; c += kLanes) least = lesser(least, load(keys + c));
      const int32_t key = least_lane(least), child = index * kFanOut + key % kFanOut;
      if (key >= lesser(best - kQuarter, kInfinityBits + kFanOut)) return;
      if (level == 0) {
        best = key, leaf = child;
        return;
      }
      approach(level - 1, child, p, best, leaf);
      keys[key % kFanOut] = INT32_MAX;
    }
  }

  PointColumns points_, spare_;
  Scratch<uint16_t> cell_scratch_, parts_[3];
  uint16_t* cell_numbers_;
  Scratch<int> starts_[kMaxDepth];
  std::vector<Run> runs_;
  std::vector<Leaf> leaves_;
  std::vector<Box> boxes_;
  std::vector<Family> families_;
  std::vector<int32_t> least_ids_;
  int first_family_[kMaxLevels];
  int top_level_;
};

}  // namespace
}  // namespace edge3d
