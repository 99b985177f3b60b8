// kNN by brute force, for any width but three.
#pragma once

#include "cpu/nearest.h"
#include "ops/knn/knn.h"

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

}  // namespace
}  // namespace edge3d
