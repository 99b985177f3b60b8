// Ball query on the tree. Its cost is bounded by k, however many points a ball holds.
#pragma once

#include "ops/ball_query/ball_query.h"
#include "ops/knn/for_each_query.h"

namespace edge3d {
namespace {

// The points within the radius of a region, which is a Point or a Box, in order of index.
//
// The last index that a ball needs is usually like the last one that the ball before it needed, so
// a search first leaves out all higher indices. A wrong guess costs only time.
class BallSearcher {
 public:
  // A scan in index order needs no sorting and stops at k, so it beats a tree over this many
  // points.
  static constexpr int kScannedPoints = 512 * kLanes;

  void start(const BallQueryProblem& problem) {
    problem_ = problem;
    ids_ = id_scratch_.reserve(crowd(shared_count()) + kLanes + 2 * NearestSelector::kSlack);
  }

  void answer(const SearchedCloud& cloud, int64_t row) {
    const Point query = problem_.query(row);
    const int found = is_present(query) ? find(cloud, query, indices_of(row)) : 0;
    const int64_t needed = finish(cloud, row, found);
    // One query's guess often fails, so it must leave out most of the cloud to pay.
    guess_ = needed < cloud.present() / 16 ? int32_t(2 * needed) : kAnyIndex;
  }

  // Neighbouring queries share one search, around their box, and each scans what that found.
  void answer(const SearchedCloud& cloud, const QueryLeaf& queries) {
    VectorBox box;
    for (int i = queries.leaf.begin; i < queries.leaf.end(); i += kLanes)
      box.include(queries.points.vector(i));
    int64_t* ids = shared_scratch_.reserve(shared_count());
    const int32_t last_id = guess_;
    const int count = first_within(*cloud.tree(), box.reduced(), shared_count(), last_id, ids);
    const bool is_complete = count < shared_count() && last_id == kAnyIndex;

    const Point* points = problem_.cloud(queries.first_row / problem_.query_count);
    shared_.reserve(count);
    for (int i = 0; i < count; ++i) shared_.set(i, points[ids[i]], int(ids[i]));
    shared_.fill_vector(count);

    int64_t needed = 0;
    queries.for_each([&](int64_t row, const Point& query) {
      int found = scan(shared_, count, query, indices_of(row));
      if (found < problem_.k && !is_complete) {
        guess_ = lesser<int64_t>(2 * int64_t{last_id}, kAnyIndex);
        found = find(cloud, query, indices_of(row));
      }
      needed = greater(needed, finish(cloud, row, found));
    });
    guess_ = lesser<int64_t>(needed * 3 / 2, kAnyIndex);
  }

 private:
  static constexpr int32_t kAnyIndex = PointView::kFiller - 1;

  // With more points or leaves than this in reach, a best-first search is quicker than sorting.
  static int crowd(int wanted) { return 2 * wanted + 2 * PointTree::kLeafSize; }
  // Enough for the balls around a leaf.
  int shared_count() const { return 12 * problem_.k + 2 * PointTree::kLeafSize; }
  int64_t* indices_of(int64_t row) const { return problem_.indices + row * problem_.k; }

  // Fills up the row, and returns the last index that it needed.
  int64_t finish(const SearchedCloud& cloud, int64_t row, int found) const {
    int64_t* indices = indices_of(row);
    if (float distance; found == 0) cloud.nearest(problem_.query(row), 1, indices, &distance);
    std::fill(indices + found, indices + problem_.k, int64_t{indices[0]});
    return found == problem_.k ? indices[found - 1] : kAnyIndex;
  }

  // Writes up to k indices, and returns how many. So does scan().
  int find(const SearchedCloud& cloud, const Point& query, int64_t* indices) {
    const int k = problem_.k;
    if (!cloud.tree()) return scan(cloud.in_order(), cloud.present(), query, indices);
    if (guess_ < kScannedPoints && scan(cloud.head(), cloud.head_count(), query, indices) == k)
      return k;
    const int found = first_within(*cloud.tree(), query, k, guess_, indices);
    if (found == k || guess_ == kAnyIndex) return found;
    return first_within(*cloud.tree(), query, k, kAnyIndex, indices);
  }

  int scan(const PointView points, int count, const Point query, int64_t* indices) const {
    const float squared_radius = problem_.squared_radius;
    const int k = problem_.k;
    int found = 0;
    for (int begin = 0; begin < count && found < k; begin += 64) {
      uint64_t within = 0;
      for (int i = begin; i < lesser(begin + 64, count); i += kLanes) {
        within |= uint64_t{to_bits(squared_distance(points.vector(i), query) <= squared_radius)}
                  << (i - begin);
      }
      found = append(within, points.ids + begin, found);
    }
    std::copy_n(ids_, lesser(found, k), indices);
    return lesser(found, k);
  }

  // Writes the region's first indices, and returns how many: `wanted`, or else at least all those
  // up to `last_id`.
  template <class Region>
  int first_within(const PointTree& tree, const Region region, int wanted, int32_t last_id,
                   int64_t* indices) {
    const PointView points = tree.points();
    const int32_t limit = bits_of(problem_.squared_radius);
    int found = 0, leaves = 0;
    const auto take = [&](PointTree::Leaf leaf) {
      uint64_t within = 0;
      for (int i = leaf.begin; i < leaf.end(); i += kLanes) {
        Ints is_out = distances_to(points.vector(i), region) > limit;
        if (last_id != kAnyIndex) is_out |= load(points.ids + i) > last_id;
        within |= uint64_t{to_bits(~is_out)} << (i - leaf.begin);
      }
      found = append(within, points.ids + leaf.begin, found);
      return greater(found, ++leaves) <= crowd(wanted);
    };
    if (last_id == kAnyIndex ? tree.for_each_leaf_within(region, limit, take)
                             : tree.for_each_leaf_within(region, limit, take, last_id)) {
      store(ids_ + found, splat(PointView::kFiller));
      if ((wanted = lesser(wanted, found)))
        selector_.select(ids_, ids_, round_up(found, kLanes), wanted, indices,
                         unused_.reserve(wanted));
      return wanted;
    }
    const auto& keys = best_first_.search(tree, region, wanted, [&](Ints distances) {
      return (distances > limit) & BestFirstSearch::kExcluded;
    });
    std::transform(keys.begin(), keys.end(), indices, BestFirstSearch::index_of);
    return int(keys.size());
  }

  EDGE3D_INLINE int append(uint64_t chosen, const int32_t* ids, int found) const {
    for (; chosen; chosen &= chosen - 1) ids_[found++] = ids[std::countr_zero(chosen)];
    return found;
  }

  BallQueryProblem problem_;
  int32_t guess_ = kAnyIndex;
  int32_t* ids_;
  Scratch<int32_t> id_scratch_;
  Scratch<int64_t> shared_scratch_;
  Scratch<float> unused_;
  PointColumns shared_;
  NearestSelector selector_;
  BestFirstSearch best_first_;
};

}  // namespace
}  // namespace edge3d
