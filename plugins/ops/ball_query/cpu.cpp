#include "ops/ball_query/ball_query.h"
#include "ops/knn/for_each_query.h"

namespace edge3d {
namespace {

// Appends the ids of up to 64 points that lie in the ball.
EDGE3D_INLINE int take_within(const PointView points, int begin, int end, const Point query,
                              float squared_radius, int32_t* ids, int found) {
  uint64_t within = 0;
  for (int i = begin; i < end; i += kLanes) {
    within |= uint64_t{to_bits(squared_distance(points.vector(i), query) <= squared_radius)}
              << (i - begin);
  }
  for (; within; within &= within - 1) ids[found++] = points.ids[begin + std::countr_zero(within)];
  return found;
}

void answer(const BallQueryProblem& problem, const SearchedCloud& cloud, int64_t row) {
  thread_local Scratch<int32_t> scratch;
  int32_t* ids = scratch.reserve(cloud.present());
  const Point query = problem.query(row);
  const float squared_radius = problem.squared_radius;
  const int k = problem.k;

  int found = 0;
  if (!cloud.tree()) {
    for (int i = 0; i < cloud.present() && found < k; i += 64) {
      found = take_within(cloud.in_order(), i, lesser(i + 64, cloud.present()), query,
                          squared_radius, ids, found);
    }
  } else if (is_present(query)) {
    cloud.tree()->for_each_leaf_within(query, bits_of(squared_radius), [&](PointTree::Leaf leaf) {
      found = take_within(cloud.tree()->points(), leaf.begin, leaf.end(), query, squared_radius,
                          ids, found);
      return true;
    });
    if (found > k) std::nth_element(ids, ids + k, ids + found);
    std::sort(ids, ids + lesser(found, k));
  }

  int64_t* indices = problem.indices + row * k;
  found = lesser(found, k);
  std::copy_n(ids, found, indices);
  if (float distance; found == 0) cloud.nearest(query, 1, indices, &distance);
  std::fill(indices + found, indices + k, int64_t{indices[0]});
}

}  // namespace

template <>
void ball_query_cpu<kIsa>(const BallQueryProblem& problem, const Threads& threads) {
  // A scan in index order needs no sorting, and stops at k.
  for_each_query(problem, 512 * kLanes, threads,
                 [&](const SearchedCloud& cloud, int64_t row) { answer(problem, cloud, row); });
}

}  // namespace edge3d
