// kNN for a small k, with a query in each lane. Each lane keeps its nearest so far in registers, so
// nothing is ranked afterwards, and neighbouring queries share one walk through the tree.
#pragma once

#include "cpu/point_tree.h"
#include "ops/knn/knn.h"

namespace edge3d {
namespace {

template <int K>
class FewNearest {
 public:
  // Takes a vector of queries. Its filler lanes start with a bound that nothing can beat.
  EDGE3D_INLINE FewNearest(const PointView& queries, int first)
      : queries_(queries.vector(first)), rows_(load(queries.ids + first)) {
    for (int n = 0; n < K; ++n) {
      distances_[n] = rows_ == PointView::kFiller ? splat(-1) : splat(kNone);
      ids_[n] = Ints{};
    }
  }

  EDGE3D_INLINE void scan(const PointView points, int begin, int end) {
    for (int i = begin; i < end; ++i) {
      const Ints distance = (Ints)squared_distance(queries_, points.point(i));
      const Ints id = splat(points.ids[i]);
      // From the farthest down, so that each moves over before it is replaced.
      EDGE3D_UNROLL
      for (int n = K - 1; n >= 0; --n) {
        // A lower index also wins at an equal distance.
        const Ints beats = (id < ids_[n] ? distance - 1 : distance) < distances_[n];
        if (n + 1 < K) {
          distances_[n + 1] = beats ? distances_[n] : distances_[n + 1];
          ids_[n + 1] = beats ? ids_[n] : ids_[n + 1];
        }
        distances_[n] = beats ? distance : distances_[n];
        ids_[n] = beats ? id : ids_[n];
      }
    }
  }

  // Gives up, and returns false, where the queries have too many nodes within reach.
  bool search(const PointTree& tree) {
    const int nearby = tree.leaf_near({queries_.x[0], queries_.y[0], queries_.z[0]});
    scan(tree, nearby);
    VectorBox box;
    box.include(queries_);
    int budget = kMostNodes;
    return search_family(tree, tree.top_level(), 0, box.reduced(), nearby, budget);
  }

  // The nearest fills any places left.
  EDGE3D_INLINE void write(const KnnProblem& problem, int64_t first_row) const {
    int32_t rows[kLanes], ids[K][kLanes];
    float distances[K][kLanes];
    store(rows, rows_);
    for (int n = 0; n < K; ++n) {
      store(ids[n], distances_[n] == kNone ? ids_[0] : ids_[n]);
      store(distances[n], distances_[n] == kNone ? distances_[0] : distances_[n]);
    }
    for (int lane = 0; lane < kLanes && rows[lane] != PointView::kFiller; ++lane) {
      const int64_t at = (first_row + rows[lane]) * K;
      for (int n = 0; n < K; ++n)
        problem.indices[at + n] = ids[n][lane], problem.distances[at + n] = distances[n][lane];
    }
  }

 private:
  static constexpr int32_t kNone = kInfinityBits + 2;  // Farther than a distance that overflowed.
  static constexpr int kMostNodes = 128;

  EDGE3D_INLINE void scan(const PointTree& tree, int leaf) {
    const auto [begin, count] = tree.leaves()[leaf];
    FewNearest in_registers = *this;
    in_registers.scan(tree.points(), begin, begin + count);
    *this = in_registers;
  }

  __attribute__((flatten)) bool search_family(const PointTree& tree, int level, int index,
                                              const Box& box, int done, int& budget) {
    const PointTree::Family& family = tree.family(level, index);
    const int32_t bound = greatest_lane(distances_[K - 1]);
    Word near = ~to_word(
        [&](int c) __attribute__((always_inline)) { return family.distances(c, box) > bound; });
    for (; near; near &= near - 1) {
      const int c = std::countr_zero(near), child = index * PointTree::kFanOut + c;
      // At an equal distance, only a lower index would win.
      const Ints distances = family.distances_to_child(c, queries_);
      const Ints has_lower_id = tree.least_ids(level, index)[c] < ids_[K - 1];
      if (!to_bits(distances + has_lower_id < distances_[K - 1])) continue;
      if (--budget < 0) return false;
      if (level) {
        if (!search_family(tree, level - 1, child, box, done, budget)) return false;
      } else if (child != done) {
        scan(tree, child);
      }
    }
    return true;
  }

  Xyz<Floats> queries_;
  Ints rows_;
  Ints distances_[K], ids_[K];
};

}  // namespace
}  // namespace edge3d
