// Shares a search's queries among threads. Ball query uses this too.
#pragma once

#include "core/variant.h"
#include "cpu/nearest.h"
#include "ops/knn/knn.h"

namespace edge3d {
namespace {

class OneThread final : public Threads {
  void distribute(size_t count, Task task, void* state) const override {
    for (size_t index = 0; index < count; ++index) task(state, index);
  }
};

// Threads take whole clouds if they are quick, and otherwise share one cloud's queries. The two are
// never nested. Calls search(item, the threads for its queries).
template <class SearchItem>
void for_each_cloud(const Search& problem, double query_nanoseconds, const Threads& threads,
                    const SearchItem& search) {
  const double nanoseconds = query_nanoseconds * problem.query_count + problem.count;
  const bool by_cloud = problem.batch > 1 && nanoseconds < 10 * Threads::kTaskNanoseconds;
  const OneThread alone;
  const Threads &outer = by_cloud ? threads : alone, &inner = by_cloud ? alone : threads;
  outer.for_each(problem.batch, nanoseconds, [&](int64_t item) { search(item, inner); });
}

// The item's queries in the same form as its `cloud`, which they may be.
inline const SearchedCloud& sorted_queries(const Search& problem, int64_t item,
                                           const SearchedCloud& cloud) {
  if (problem.points == problem.queries && problem.count == problem.query_count) return cloud;
  thread_local SearchedCloud queries;
  queries.assign(&problem.query(item * problem.query_count), problem.query_count, cloud.tree());
  return queries;
}

// A leaf of the queries' own tree.
struct QueryLeaf {
  PointView points;
  PointTree::Leaf leaf;
  int64_t first_row;

  template <class Visit>
  EDGE3D_INLINE void for_each(const Visit& visit) const {
    for (int i = leaf.begin; i < leaf.begin + leaf.count; ++i)
      visit(first_row + points.ids[i], points.point(i));
  }

  // A leaf's rows lie all over a large output of k values to a row.
  template <class T>
  void prefetch_rows(const Search& problem, const T* output) const {
    const int width = problem.k;
    if (problem.query_count <= 1 << 17) return;
    for_each([&](int64_t row, const Point&) {
      for (int i = 0; i < lesser(width, 64); i += 64 / sizeof(T))
        __builtin_prefetch(output + row * width + i, 1, 2);
    });
  }
};

// Counts of a cloud's points.
struct SearchSizes {
  int scanned;   // Up to this many, building a tree costs more than it saves.
  int unsorted;  // Up to this many, so does sorting the queries into leaves.
  int head;      // Kept in order beside the tree.
};

// Answers every query of the batch, in three dimensions: by answer(cloud, row), or where they are
// dense enough to have neighbours in common, by answer_leaf(cloud, QueryLeaf).
template <class Answer, class AnswerLeaf>
void for_each_query(const Search& problem, SearchSizes sizes, const Threads& threads,
                    const Answer& answer, const AnswerLeaf& answer_leaf) {
  const bool with_tree =
      use_large_variant(problem.count > sizes.scanned && problem.query_count > 8 * kLanes);
  const bool in_spatial_order = with_tree && problem.query_count > problem.count / 8 &&
                                use_large_variant(problem.count > sizes.unsorted);
  const double nanoseconds = 300 + (with_tree ? 200 : 0.15 * problem.count);

  for_each_cloud(problem, nanoseconds, threads, [&](int64_t item, const Threads& inner) {
    thread_local SearchedCloud thread_cloud;
    SearchedCloud& cloud = thread_cloud;
    cloud.assign(problem.cloud(item), problem.count, with_tree, sizes.head);
    const int64_t first_row = item * problem.query_count;
    if (!in_spatial_order || !cloud.tree()) {
      return inner.for_each(problem.query_count, nanoseconds,
                            [&](int64_t i) { answer(cloud, first_row + i); });
    }

    const SearchedCloud& queries = sorted_queries(problem, item, cloud);
    if (const PointTree* tree = queries.tree()) {
      inner.for_each(tree->leaves().size(), nanoseconds * PointTree::kLeafSize / 2, [&](int64_t n) {
        const QueryLeaf leaf{tree->points(), tree->leaves()[n], first_row};
        leaf.prefetch_rows(problem, problem.indices);
        answer_leaf(cloud, leaf);
      });
    }
    for (int i = 0; queries.present() < problem.query_count && i < problem.query_count; ++i) {
      if (!is_present(problem.query(first_row + i))) answer(cloud, first_row + i);
    }
  });
}

}  // namespace
}  // namespace edge3d
