// Shares a search's queries among threads. Ball query uses this too.
#pragma once

#include "core/variant.h"
#include "cpu/nearest.h"
#include "ops/knn/knn.h"

namespace edge3d {
namespace {

// Threads take whole clouds if they are quick, and otherwise share one cloud's queries. The two are
// never nested. `search(item, for_each)` calls for_each(count, nanoseconds, body) for its queries.
template <class SearchItem>
void for_each_cloud(const Search& problem, double query_nanoseconds, const Threads& threads,
                    const SearchItem& search) {
  const double nanoseconds = query_nanoseconds * problem.query_count + problem.count;
  if (problem.batch > 1 && nanoseconds < 10 * Threads::kTaskNanoseconds) {
    return threads.for_each(problem.batch, nanoseconds, [&](int64_t item) {
      search(item, [](int64_t count, double, const auto& body) {
        for (int64_t i = 0; i < count; ++i) body(i);
      });
    });
  }
  for (int64_t item = 0; item < problem.batch; ++item) {
    search(item, [&](int64_t count, double each, const auto& body) {
      threads.for_each(count, each, body);
    });
  }
}

// The item's queries in the same form as its `cloud`, which they may be.
inline const SearchedCloud& sorted_queries(const Search& problem, int64_t item,
                                           const SearchedCloud& cloud) {
  if (problem.points == problem.queries && problem.count == problem.query_count) return cloud;
  thread_local SearchedCloud queries;
  queries.assign(&problem.query(item * problem.query_count), problem.query_count, cloud.tree());
  return queries;
}

// Calls answer(cloud, row) for every query of the batch, in three dimensions. Up to
// `brute_force_points`, building a tree costs more than it saves.
template <class Answer>
void for_each_query(const Search& problem, int brute_force_points, const Threads& threads,
                    const Answer& answer) {
  const bool with_tree =
      use_large_variant(problem.count > brute_force_points && problem.query_count > 8 * kLanes);
  // Beyond this a tree outgrows the cache, and queries are best taken neighbourhood by
  // neighbourhood.
  const bool in_spatial_order =
      with_tree &&
      use_large_variant(problem.count > 1 << 14 && problem.query_count > problem.count / 8);
  const double nanoseconds = 300 + (with_tree ? 200 : 0.15 * problem.count);

  for_each_cloud(problem, nanoseconds, threads, [&](int64_t item, const auto& for_each) {
    thread_local SearchedCloud thread_cloud;
    SearchedCloud& cloud = thread_cloud;
    cloud.assign(problem.cloud(item), problem.count, with_tree);
    const int64_t first_row = item * problem.query_count;
    if (!in_spatial_order || !cloud.tree()) {
      return for_each(problem.query_count, nanoseconds,
                      [&](int64_t i) { answer(cloud, first_row + i); });
    }

    const SearchedCloud& queries = sorted_queries(problem, item, cloud);
    if (const PointTree* tree = queries.tree()) {
      for_each(tree->leaves().size(), nanoseconds * PointTree::kLeafSize / 2, [&](int64_t n) {
        const PointTree::Leaf leaf = tree->leaves()[n];
        for (int i = 0; i < leaf.count; ++i)
          answer(cloud, first_row + tree->points().ids[leaf.begin + i]);
      });
    }
    for (int i = 0; queries.present() < problem.query_count && i < problem.query_count; ++i) {
      if (!is_present(problem.query(first_row + i))) answer(cloud, first_row + i);
    }
  });
}

}  // namespace
}  // namespace edge3d
