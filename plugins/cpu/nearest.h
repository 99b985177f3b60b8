// The k nearest points to a query, with few branches that depend on the data.
//
// The distances are dealt into somewhat more than k piles. The kth least of the piles' minima is at
// least the kth distance, and few others are below it. Those few are then ranked by counting.
#pragma once

#include "cpu/best_first.h"
#include "cpu/point_tree.h"

namespace edge3d {
namespace {

// Distances are the bits of floats, and come in whole vectors. NaN is no point. Their buffer
// has kSlack more entries that may be read.
class NearestSelector {
 public:
  static constexpr int kSlack = 64;

  // An upper bound on the kth least distance.
  int32_t bound(const int32_t* distances, int count, int k) {
    const int piles = lesser(round_up(k + k / 2 + 1, kLanes), count);
    if (piles < k || piles > kMaxToRank) return kInfinityBits;
    int32_t minima[kMaxToRank];
    for (int pile = 0; pile < piles; pile += kLanes) {
      Ints least = load(distances + pile);
      for (int i = pile + piles; i < count; i += piles) least = lesser(least, load(distances + i));
      store(minima + pile, least);
    }
    Ints kth = splat(kInfinityBits);
    for (int pile = 0; pile < piles; pile += kLanes) {
      const Ints mine = load(minima + pile);
      Ints above{};
      for (int i = 0; i < piles; i += 4) {
        above -= ((minima[i] > mine) + (minima[i + 1] > mine)) +
                 ((minima[i + 2] > mine) + (minima[i + 3] > mine));
      }
      kth = lesser(kth, piles - above >= k ? mine : kth);
    }
    return least_lane(kth);
  }

  // Writes the k nearest, ordered by distance and then index. The nearest fills any places left.
  void select(const int32_t* distances, const int32_t* ids, int count, int k, int64_t* indices,
              float* nearest) {
    write(collect(distances, ids, count, bound(distances, count, k)), k, indices, nearest);
  }

  // As select(), if at least k distances are within `limit`. That saves finding a bound.
  bool select_within(int32_t limit, const int32_t* distances, const int32_t* ids, int count, int k,
                     int64_t* indices, float* nearest) {
    const int found = collect(distances, ids, count, limit);
    if (found < k) return false;
    found > 2 * k + 2 * kLanes ? select(distances, ids, count, k, indices, nearest)
                               : write(found, k, indices, nearest);
    return true;
  }

 private:
  static constexpr int kMaxToRank = 32 * kLanes;  // Counting is quadratic.

  void write(int found, int k, int64_t* indices, float* nearest) {
    if (found > kMaxToRank) {
      sort(found, k, indices, nearest);
    } else {
      rank(found, k, indices, nearest);
    }
    if (found == 0) indices[0] = 0, nearest[0] = kInfinity;
    for (int i = found; i < k; ++i) indices[i] = indices[0], nearest[i] = nearest[0];
  }

  int collect(const int32_t* distances, const int32_t* ids, int count, int32_t limit) {
    near_ = near_scratch_.reserve(2 * (size_t(count) + kLanes));
    near_ids_ = near_ + count + kLanes;
    int32_t *near = near_, *places = near_ids_;
    int found = 0;
    for (int start = 0; start < count; start += 64) {
      uint64_t within = ~to_two_words([&](int i) { return load(distances + start + i) > limit; });
      within &= ~uint64_t{0} >> greater(start + 64 - count, 0);
      // Four at a time, needed or not: a loop that stopped at the last would be mispredicted.
      int32_t* place = places + found;
      found += std::popcount(within);
      do {
        EDGE3D_UNROLL
        for (int i = 0; i < 4; ++i, within &= within - 1)
          *place++ = start + std::countr_zero(within);
      } while (within);
    }
    for (int i = 0; i < found; ++i) near[i] = distances[places[i]], places[i] = ids[places[i]];
    return found;
  }

  void rank(int found, int k, int64_t* indices, float* nearest) const {
    int32_t places[kMaxToRank], distances[kMaxToRank + 1], ids[kMaxToRank + 1];
    store(near_ + found, Ints{});
    for (int first = 0; first < found; first += kLanes) {
      const Ints mine = load(near_ + first), my_ids = load(near_ids_ + first);
      Ints ahead{};
      // A comparison that holds is -1, so a lower index also wins at an equal distance.
      for (int i = 0; i < found; ++i) ahead -= mine - (my_ids > near_ids_[i]) > near_[i];
      store(places + first, ahead);
    }
    for (int i = 0; i < found; ++i) distances[places[i]] = near_[i], ids[places[i]] = near_ids_[i];
    for (int i = 0; i < lesser(found, k); ++i)
      indices[i] = ids[i], nearest[i] = float_of(distances[i]);
  }

  void sort(int found, int k, int64_t* indices, float* nearest) {
    int64_t* keys = key_scratch_.reserve(found);
    for (int i = 0; i < found; ++i) keys[i] = int64_t{near_[i]} << 32 | near_ids_[i];
    const int wanted = lesser(found, k);
    std::nth_element(keys, keys + wanted - 1, keys + found);
    std::sort(keys, keys + wanted);
    for (int i = 0; i < wanted; ++i)
      indices[i] = int32_t(keys[i]), nearest[i] = float_of(keys[i] >> 32);
  }

  Scratch<int32_t> near_scratch_;
  Scratch<int64_t> key_scratch_;
  int32_t *near_, *near_ids_;
};

// One cloud, prepared for many queries. Threads may share it once it is assigned.
class SearchedCloud {
 public:
  // Beside a tree, the first `head_count` points are also kept in order.
  void assign(const Point* points, int count, bool with_tree, int head_count = 0) {
    present_ = columns_.assign(points, count);
    has_tree_ = with_tree && present_ > 0;
    if (!has_tree_) return;
    tree_.build(columns_, present_);
    head_count_ = head_.assign(points, lesser(count, head_count));
  }

  int present() const { return present_; }
  // One of these holds the points.
  const PointTree* tree() const { return has_tree_ ? &tree_ : nullptr; }
  PointView in_order() const { return columns_; }
  PointView head() const { return head_; }
  int head_count() const { return head_count_; }

  void nearest(const Point& query, int k, int64_t* indices, float* distances) const {
    thread_local Searcher thread_searcher;
    Searcher& searcher = thread_searcher;
    NearestSelector& selector = searcher.selector;
    const int capacity = has_tree_ ? tree_.leaves().back().end() : round_up(present_, kLanes);
    int32_t *measured = searcher.scratch.reserve(2 * size_t(capacity) + NearestSelector::kSlack),
            *ids = measured + capacity;
    if (!is_present(query)) return selector.select(measured, ids, 0, k, indices, distances);
    if (!has_tree_) {
      measure(columns_, 0, capacity, query, measured);
      return selector.select(measured, columns_.ids, capacity, k, indices, distances);
    }

    if (searcher.last_were_tied) {
      search_crowd(searcher.best_first, query, k, indices, distances);
      return searcher.remember(distances, k);
    }
    const int32_t guess = lesser(bits_of(kGuessMargin * searcher.last_kth), +kInfinityBits);
    const int most = 8 * (k + PointTree::kLeafSize);
    int count = measure_within(query, guess, most, measured, ids);
    if (!selector.select_within(guess, measured, ids, count, k, indices, distances)) {
      const auto [begin, end] = points_near(query, k);
      measure(tree_.points(), begin, end, query, measured);
      const int32_t bound = selector.bound(measured, end - begin, k);
      if ((count = measure_within(query, bound, 8 * most, measured, ids))) {
        selector.select(measured, ids, count, k, indices, distances);
      } else {
        search_crowd(searcher.best_first, query, k, indices, distances);
      }
    }
    searcher.remember(distances, k);
  }

 private:
  // A query's kth distance is usually like the last one's. If a ball a little larger than that
  // holds k points, they are the nearest. A wrong guess costs only time.
  static constexpr float kGuessMargin = 1.5f;

  struct Searcher {
    NearestSelector selector;
    BestFirstSearch best_first;
    Scratch<int32_t> scratch;
    float last_kth = 0;
    bool last_were_tied = false;  // All k at one distance, as among duplicates.

    void remember(const float* distances, int k) {
      last_kth = distances[k - 1];
      last_were_tied = k > 2 && distances[0] == last_kth;
    }
  };

  // For a query that has far more than k points within any bound that is quick to find.
  void search_crowd(BestFirstSearch& best_first, const Point& query, int k, int64_t* indices,
                    float* distances) const {
    const auto& keys = best_first.search(tree_, query, k, [](Ints measured) { return measured; });
    for (int i = 0; i < k; ++i) {
      const BestFirstSearch::Key key = keys[size_t(i) < keys.size() ? i : 0];
      indices[i] = BestFirstSearch::index_of(key);
      distances[i] = float_of(BestFirstSearch::distance_of(key));
    }
  }

  // Measures the leaves within a bound, and returns how many distances that gave: none, if it
  // would be more than `most`.
  int measure_within(const Point query, int32_t bound, int most, int32_t* distances,
                     int32_t* ids) const {
    int count = 0;
    const bool is_whole = tree_.for_each_leaf_within(query, bound, [&](PointTree::Leaf leaf) {
      const PointView points = tree_.points();
      int at = count;
      for (int i = leaf.begin; i < leaf.end(); i += kLanes, at += kLanes) {
        store(distances + at, squared_distance(points.vector(i), query));
        store(ids + at, load(points.ids + i));
      }
      return (count = at) <= most;
    });
    return is_whole ? count : 0;
  }

  EDGE3D_INLINE static void measure(const PointView points, int begin, int end, const Point query,
                                    int32_t* distances) {
    for (int i = begin; i < end; i += kLanes)
      store(distances + i - begin, squared_distance(points.vector(i), query));
  }

  // A run of leaves with enough points to bound the kth distance.
  std::pair<int, int> points_near(const Point& query, int k) const {
    const auto& leaves = tree_.leaves();
    size_t first = tree_.leaf_near(query), last = first;
    for (int count = leaves[first].count; count < 2 * k && last - first + 1 < leaves.size();) {
      if (first > 0) count += leaves[--first].count;
      if (last + 1 < leaves.size()) count += leaves[++last].count;
    }
    return {leaves[first].begin, leaves[last].end()};
  }

  PointColumns columns_, head_;
  PointTree tree_;
  int present_, head_count_;
  bool has_tree_;
};

}  // namespace
}  // namespace edge3d
