#include "ops/ball_query/cpu.h"

#include <array>

#include "ops/knn/feature_cloud.h"
#include "ops/knn/few_nearest.h"
#include "ops/knn/for_each_query.h"

namespace edge3d {
namespace {

void search_features(const KnnProblem& problem, const Threads& threads) {
  constexpr int kQueries = FeatureCloud::kQueries;
  const double nanoseconds = 300 + 0.02 * problem.count * problem.width;
  for_each_cloud(problem, nanoseconds, threads, [&](int64_t item, const Threads& inner) {
    thread_local FeatureCloud thread_cloud;
    FeatureCloud& cloud = thread_cloud;
    cloud.assign(problem.points + item * problem.count * problem.width, problem.count,
                 problem.width);
    inner.for_each(ceil_div(problem.query_count, kQueries), kQueries * nanoseconds,
                   [&](int64_t group) {
                     const int first = int(group) * kQueries;
                     cloud.nearest(problem, item * problem.query_count + first,
                                   lesser(kQueries, problem.query_count - first));
                   });
  });
}

void answer(const KnnProblem& problem, const SearchedCloud& cloud, int64_t row) {
  cloud.nearest(problem.query(row), problem.k, problem.indices + row * problem.k,
                problem.distances + row * problem.k);
}

// Queries in one place are neighbours in a leaf, and one search answers them all.
void answer(const KnnProblem& problem, const SearchedCloud& cloud, const QueryLeaf& queries) {
  const int k = problem.k;
  queries.prefetch_rows(problem, problem.distances);
  Point last{kNaN, kNaN, kNaN};
  int64_t last_row = 0;
  queries.for_each([&](int64_t row, const Point& query) {
    if ((query.x == last.x) & (query.y == last.y) & (query.z == last.z)) {
      std::copy_n(problem.indices + last_row * k, k, problem.indices + row * k);
      std::copy_n(problem.distances + last_row * k, k, problem.distances + row * k);
    } else {
      cloud.nearest(query, k, problem.indices + row * k, problem.distances + row * k);
    }
    last = query, last_row = row;
  });
}

template <int K>
void search_few(const KnnProblem& problem, const Threads& threads) {
  const bool with_tree = use_large_variant(problem.count > 12 * kLanes);
  const double nanoseconds = 20 + 15 * K;
  for_each_cloud(problem, nanoseconds, threads, [&](int64_t item, const Threads& inner) {
    thread_local SearchedCloud thread_cloud;
    SearchedCloud& cloud = thread_cloud;
    cloud.assign(problem.cloud(item), problem.count, with_tree);
    const SearchedCloud& queries = sorted_queries(problem, item, cloud);
    const int64_t first_row = item * problem.query_count;

    if (cloud.tree() && queries.tree()) {
      const auto& leaves = queries.tree()->leaves();
      inner.for_each(leaves.size(), nanoseconds * PointTree::kLeafSize / 2, [&](int64_t n) {
        const QueryLeaf leaf{queries.tree()->points(), leaves[n], first_row};
        leaf.prefetch_rows(problem, problem.indices);
        leaf.prefetch_rows(problem, problem.distances);
        for (int first = leaves[n].begin; first < leaves[n].end(); first += kLanes) {
          FewNearest<K> nearest(leaf.points, first);
          if (nearest.search(*cloud.tree())) {
            nearest.write(problem, first_row);
          } else {
            const int count = lesser(kLanes, leaf.leaf.begin + leaf.leaf.count - first);
            answer(problem, cloud, QueryLeaf{leaf.points, {first, count}, first_row});
          }
        }
      });
    } else if (cloud.present()) {
      inner.for_each(ceil_div(queries.present(), kLanes), nanoseconds * kLanes, [&](int64_t n) {
        FewNearest<K> nearest(queries.in_order(), int(n) * kLanes);
        nearest.scan(cloud.in_order(), 0, cloud.present());
        nearest.write(problem, first_row);
      });
    }
    if (cloud.present() && queries.present() == problem.query_count) return;
    for (int64_t row = first_row; row < first_row + problem.query_count; ++row) {
      if (!cloud.present() || !is_present(problem.query(row))) answer(problem, cloud, row);
    }
  });
}

}  // namespace

template <>
void knn_cpu<kIsa>(const KnnProblem& problem, const Threads& threads) {
  if (problem.width != 3) return search_features(problem, threads);
  // Sparser queries would have too few leaves in common.
  constexpr std::array kSearchFew{search_few<1>, search_few<2>, search_few<3>, search_few<4>};
  if (problem.k <= int(kSearchFew.size()) && problem.query_count >= problem.count / 4)
    return kSearchFew[problem.k - 1](problem, threads);
  for_each_query(
      problem, {.scanned = 80 * kLanes, .unsorted = 1 << 13, .head = 0}, threads,
      [&](const SearchedCloud& cloud, int64_t row) { answer(problem, cloud, row); },
      [&](const SearchedCloud& cloud, const QueryLeaf& leaf) { answer(problem, cloud, leaf); });
}

}  // namespace edge3d
