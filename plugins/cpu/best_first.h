// The k least points by distance and then index, by a best-first walk of the tree.
//
// The quicker searches measure every point within a bound, which is most of the cloud where points
// coincide or crowd. This one opens nodes in order of the least (distance, index) that they could
// hold, so it opens about k leaves however many points tie.
#pragma once

#include "cpu/point_tree.h"

namespace edge3d {
namespace {

class BestFirstSearch {
 public:
  // A distance's bits above an index, so that keys sort by distance and then index.
  using Key = int64_t;
  static constexpr int32_t kExcluded = INT32_MAX;

  static int32_t distance_of(Key key) { return int32_t(key >> 32); }
  static int32_t index_of(Key key) { return int32_t(key); }

  // Up to k keys, in order. `grade` maps squared distances to the ones to sort by, or to kExcluded,
  // and must be monotone.
  template <class Region, class Grade>
  const std::vector<Key>& search(const PointTree& tree, const Region query, size_t k,
                                 const Grade& grade) {
    found_.clear(), open_.clear(), frontier_.clear();
    worst_ = kNoKey;
    open(tree, tree.top_level(), 0, query, grade);
    while (!frontier_.empty() && frontier_.front().key < worst_) {
      std::pop_heap(frontier_.begin(), frontier_.end());
      const Next next = frontier_.back();
      frontier_.pop_back();
      OpenFamily& family = open_[next.family];
      const int level = family.level, child = family.index * kFanOut + next.child;
      family.distances[next.child] = kExcluded;
      if (level) {
        open(tree, level - 1, child, query, grade);
      } else {
        scan(tree.points(), tree.leaves()[child], query, k, grade);
      }
      offer_least_child(next.family);
    }
    if (found_.size() > k) keep_least(k);
    std::sort(found_.begin(), found_.end());
    return found_;
  }

 private:
  static constexpr int kFanOut = PointTree::kFanOut;
  static constexpr Key kNoKey = Key{kInfinityBits + 1} << 32;

  struct OpenFamily {
    int32_t distances[kFanOut];  // kExcluded once the child is opened.
    const int32_t* least_ids;
    int level, index;
  };

  // An open family's least child.
  struct Next {
    Key key;
    int family, child;
    bool operator<(const Next& other) const { return key > other.key; }  // The least on top.
  };

  static Key key(int32_t distance, int32_t index) { return Key{distance} << 32 | index; }

  template <class Region, class Grade>
  __attribute__((flatten)) void open(const PointTree& tree, int level, int index,
                                     const Region& query, const Grade& grade) {
    OpenFamily& family = open_.emplace_back();
    family.least_ids = tree.least_ids(level, index), family.level = level, family.index = index;
    for (int c = 0; c < kFanOut; c += kLanes)
      store(family.distances + c, grade(tree.family(level, index).distances(c, query)));
    offer_least_child(int(open_.size()) - 1);
  }

  void offer_least_child(int number) {
    const OpenFamily& family = open_[number];
    const auto least_of = [](const auto& values) __attribute__((always_inline)) {
      Ints least = values(0);
      for (int c = kLanes; c < kFanOut; c += kLanes) least = lesser(least, values(c));
      return least_lane(least);
    };
    const int32_t distance = least_of([&](int c) { return load(family.distances + c); });
    const int32_t id = least_of([&](int c) {
      return load(family.distances + c) == distance ? load(family.least_ids + c) : splat(INT32_MAX);
    });
    if (key(distance, id) >= worst_) return;
    const Word match = to_word([&](int c) { return load(family.least_ids + c) == id; });
    frontier_.push_back({key(distance, id), number, std::countr_zero(match)});
    std::push_heap(frontier_.begin(), frontier_.end());
  }

  template <class Region, class Grade>
  void scan(const PointView points, const PointTree::Leaf leaf, const Region& query, size_t k,
            const Grade& grade) {
    for (int i = leaf.begin; i < leaf.end(); i += kLanes) {
      const Ints distances = grade(distances_to(points.vector(i), query));
      // A comparison that holds is -1, so a lower index also wins at an equal distance.
      const Ints beats =
          distances + (load(points.ids + i) < index_of(worst_)) < distance_of(worst_);
      for (Word lanes = to_bits(beats); lanes; lanes &= lanes - 1) {
        const int lane = std::countr_zero(lanes);
        found_.push_back(key(distances[lane], points.ids[i + lane]));
      }
      if (found_.size() >= (worst_ == kNoKey ? k : 2 * k)) keep_least(k);
    }
  }

  // Selecting now and then costs less than keeping a heap.
  void keep_least(size_t k) {
    std::nth_element(found_.begin(), found_.begin() + k - 1, found_.end());
    found_.resize(k);
    worst_ = found_.back();
  }

  std::vector<Key> found_;
  std::vector<OpenFamily> open_;
  std::vector<Next> frontier_;
  Key worst_;  // What a point must beat.
};

}  // namespace
}  // namespace edge3d
