#include <array>

#include "ops/knn/few_nearest.h"
#include "ops/knn/for_each_query.h"

namespace edge3d {
namespace {

// Features are measured as differences, which need no centring and lose nothing to cancellation.
class FeatureCloud {
 public:
  static constexpr int kPanel = 2 * kLanes;  // Points that share each load of a query.
  static constexpr int kQueries = 4;         // Queries that share each load of the points.

  void assign(const float* rows, int count, int width) {
    width_ = width;
    ids_ = id_scratch_.reserve(round_up(count, kPanel));
    panels_ = panel_scratch_.reserve(size_t(round_up(count, kPanel)) * width);
    size_ = 0;
    for (int id = 0; id < count; ++id, rows += width) {
      if (!has_only_finite(rows)) continue;
      for (int c = 0; c < width; ++c) at(size_, c) = rows[c];
      ids_[size_++] = id;
    }
    for (; size_ % kPanel; ++size_) {
      for (int c = 0; c < width; ++c) at(size_, c) = kNaN;
    }
  }

  // Answers up to kQueries rows.
  void nearest(const KnnProblem& problem, int64_t first_row, int rows) const {
    thread_local NearestSelector selector;
    thread_local Scratch<int32_t> scratch;
    int32_t* distances = scratch.reserve(size_t(kQueries) * size_ + NearestSelector::kSlack);
    const float* queries[kQueries];
    for (int q = 0; q < kQueries; ++q)
      queries[q] = problem.queries + (first_row + lesser(q, rows - 1)) * width_;
    for (int first = 0; first < size_; first += kPanel) measure(queries, first, distances + first);
    for (int q = 0; q < rows; ++q) {
      const int64_t out = (first_row + q) * problem.k;
      selector.select(distances + q * size_, ids_, has_only_finite(queries[q]) ? size_ : 0,
                      problem.k, problem.indices + out, problem.distances + out);
    }
  }

 private:
  float& at(int point, int channel) const {
    return panels_[(size_t(point / kPanel) * width_ + channel) * kPanel + point % kPanel];
  }

  bool has_only_finite(const float* row) const {
    int32_t largest = 0;
    for (int c = 0; c < width_; ++c) largest = greater(largest, bits_of(row[c]) & INT32_MAX);
    return largest < kInfinityBits;
  }

  void measure(const float* (&queries)[kQueries], int first, int32_t* distances) const {
    Floats sums[kQueries][2] = {};
    const float* panel = &at(first, 0);
    for (int c = 0; c < width_; ++c, panel += kPanel) {
      EDGE3D_UNROLL
      for (int i = 0; i < 2 * kQueries; ++i) {
        const Floats difference = load(panel + i % 2 * kLanes) - queries[i / 2][c];
        sums[i / 2][i % 2] = multiply_add(difference, difference, sums[i / 2][i % 2]);
      }
    }
    EDGE3D_UNROLL
    for (int i = 0; i < 2 * kQueries; ++i)
      store(distances + i / 2 * size_ + i % 2 * kLanes, sums[i / 2][i % 2]);
  }

  Scratch<float> panel_scratch_;
  Scratch<int32_t> id_scratch_;
  float* panels_;  // [size / kPanel, width, kPanel]
  int32_t* ids_;
  int size_, width_;
};

void search_features(const KnnProblem& problem, const Threads& threads) {
  constexpr int kQueries = FeatureCloud::kQueries;
  const double nanoseconds = 300 + 0.02 * problem.count * problem.width;
  for_each_cloud(problem, nanoseconds, threads, [&](int64_t item, const auto& for_each) {
    thread_local FeatureCloud thread_cloud;
    FeatureCloud& cloud = thread_cloud;
    cloud.assign(problem.points + item * problem.count * problem.width, problem.count,
                 problem.width);
    for_each(ceil_div(problem.query_count, kQueries), kQueries * nanoseconds, [&](int64_t group) {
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

template <int K>
void search_few(const KnnProblem& problem, const Threads& threads) {
  const bool with_tree = use_large_variant(problem.count > 12 * kLanes);
  const double nanoseconds = 20 + 15 * K;
  for_each_cloud(problem, nanoseconds, threads, [&](int64_t item, const auto& for_each) {
    thread_local SearchedCloud thread_cloud;
    SearchedCloud& cloud = thread_cloud;
    cloud.assign(problem.cloud(item), problem.count, with_tree);
    const SearchedCloud& queries = sorted_queries(problem, item, cloud);
    const int64_t first_row = item * problem.query_count;

    if (cloud.tree() && queries.tree()) {
      const auto& leaves = queries.tree()->leaves();
      for_each(leaves.size(), nanoseconds * PointTree::kLeafSize / 2, [&](int64_t n) {
        for (int first = leaves[n].begin; first < leaves[n].end(); first += kLanes) {
          FewNearest<K> nearest(queries.tree()->points(), first);
          nearest.search(*cloud.tree());
          nearest.write(problem, first_row);
        }
      });
    } else if (cloud.present()) {
      for_each(ceil_div(queries.present(), kLanes), nanoseconds * kLanes, [&](int64_t n) {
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
  for_each_query(problem, 80 * kLanes, threads,
                 [&](const SearchedCloud& cloud, int64_t row) { answer(problem, cloud, row); });
}

}  // namespace edge3d
