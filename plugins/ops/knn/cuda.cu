// A warp answers one query, and keeps the 32 nearest so far in order across its lanes. A larger k
// takes further passes, each beyond the last neighbour of the one before.
#include "core/variant.h"
#include "cuda/point_tree.cuh"
#include "ops/knn/knn.h"

namespace edge3d {
namespace {

// A distance's bits above an index, so that keys sort by distance and then index.
using Key = int64_t;
constexpr Key kNoKey = Key{kInfinityBits} << 32 | kNoIndex;

__device__ Key key_of(float distance, int index) { return Key{bits_of(distance)} << 32 | index; }

// Ball query is kNN where all points in the ball count as at distance zero, and so sort by index.
struct Neighbours : KnnProblem {
  float squared_radius;  // Negative for kNN. A ball query has no `distances`.

  __device__ bool is_ball() const { return squared_radius >= 0; }
};
constexpr Key kOutsideBall = Key{1} << 32;

class WarpNearest {
 public:
  __device__ WarpNearest(int wanted, Key after, bool is_ball)
      : last_lane_(wanted - 1), after_(after), is_ball_(is_ball) {}

  // Each lane offers a key, or kNoKey.
  __device__ void offer(Key key) {
    Word lanes = __ballot_sync(kAllLanes, after_ < key && key < bound_);
    if (!lanes) return;
    for (; lanes; lanes &= lanes - 1) {
      const Key offered = __shfl_sync(kAllLanes, key, __ffs(lanes) - 1);
      const Key before = __shfl_up_sync(kAllLanes, mine_, 1);
      if (offered < mine_) mine_ = lane_index() > 0 && offered < before ? before : offered;
    }
    bound_ = last();
    // Outside a ball, only the nearest of all can matter.
    if (is_ball_) bound_ = lesser(bound_, greater(first(), +kOutsideBall));
  }

  __device__ Key mine() const { return mine_; }
  __device__ Key first() const { return __shfl_sync(kAllLanes, mine_, 0); }
  __device__ Key last() const { return __shfl_sync(kAllLanes, mine_, last_lane_); }
  __device__ Key bound() const { return bound_; }  // Only keys below it matter.

 private:
  int last_lane_;
  Key after_;
  bool is_ball_;
  Key mine_ = kNoKey, bound_ = kNoKey;
};

// `scan(nearest)` offers every point that could be among the nearest.
template <class Scan>
__device__ void answer(const Neighbours& problem, int64_t row, bool present, const Scan& scan) {
  const Key end = problem.is_ball() ? kOutsideBall : kNoKey;
  Key after = -1, first = key_of(kInfinity, 0);
  for (int done = 0; done < problem.k; done += kWarp) {
    const int wanted = lesser(+kWarp, problem.k - done);
    WarpNearest nearest(wanted, after, problem.is_ball());
    if (present && after < end) scan(nearest);
    after = nearest.last();
    const Key best = nearest.first();
    if (done == 0 && best != kNoKey) first = best;
    if (lane_index() < wanted) {
      const Key key = nearest.mine() < end ? nearest.mine() : first;
      const int64_t at = row * problem.k + done + lane_index();
      problem.indices[at] = int32_t(key);
      if (problem.distances) problem.distances[at] = float_of(int32_t(key >> 32));
    }
  }
}

// The least value that k of the lanes' values do not exceed.
__device__ Word kth_least(Word value, int k) {
  int not_greater = 0;
#pragma unroll
  for (int lane = 0; lane < kWarp; ++lane)
    not_greater += __shfl_sync(kAllLanes, value, lane) <= value;
  return warp_min(not_greater >= k ? value : INT32_MAX);
}

// Brute force, with PerLane distances in each lane at once. Putting a key in its place is slow, and
// the k-th least of the lanes' least distances rules out all but a few more than k of them.
template <int PerLane>
__global__ void __launch_bounds__(4 * kWarp) search_points(const Neighbours problem) {
  const int64_t row = warp_in_grid(), item = row / problem.query_count;
  if (item >= problem.batch) return;
  const Point query = problem.query(row), *points = problem.cloud(item);
  const int count = problem.count;
  answer(problem, row, is_present(query), [&](WarpNearest& nearest) {
    for (int first = lane_index(); first - lane_index() < count; first += PerLane * kWarp) {
      Word distances[PerLane], least = kInfinityBits;  // Unsigned, so that any NaN is greater.
#pragma unroll
      for (int n = 0; n < PerLane; ++n) {
        const int i = first + n * kWarp;
        const Point p = i < count ? points[i] : Point{kNaN, kNaN, kNaN};
        distances[n] = bits_of(squared_distance(p, query));
        least = lesser(least, distances[n]);
      }
      const Word bound = first < kWarp && problem.k <= kWarp ? kth_least(least, problem.k)
                                                             : Word(nearest.bound() >> 32);
      Word near = 0;
#pragma unroll
      for (int n = 0; n < PerLane; ++n) near |= distances[n] <= bound ? Word{1} << n : 0;
      for (; warp_any(near != 0); near &= near - 1) {
        const int i = near ? first + (__ffs(near) - 1) * kWarp : 0;
        const Point p = points[i];
        nearest.offer(near && is_present(p) ? key_of(squared_distance(p, query), i) : kNoKey);
      }
    }
  });
}

__global__ void search_features(const Neighbours problem) {
  const int64_t row = warp_in_grid(), item = row / problem.query_count;
  if (item >= problem.batch) return;
  const int width = problem.width;
  const float *query = problem.queries + row * width,
              *points = problem.points + item * problem.count * width;
  answer(problem, row, true, [&](WarpNearest& nearest) {
    for (int start = 0; start < problem.count; start += kWarp) {
      const int i = lesser(start + lane_index(), problem.count - 1);
      float sum = 0, nan_if_absent = 0;
      for (int c = 0; c < width; ++c) {
        const float p = points[i * width + c], difference = p - query[c];
        sum = fmaf(difference, difference, sum);
        nan_if_absent = fmaf(p, 0, fmaf(query[c], 0, nan_if_absent));
      }
      nearest.offer(i == start + lane_index() && nan_if_absent == 0 ? key_of(sum, i) : kNoKey);
    }
  });
}

struct TreeJob {
  Neighbours problem;
  PointTree tree;
};

struct TreeSearch {
  WarpNearest& nearest;
  Point query;
  float squared_radius;

  __device__ Key key(float distance, int index) const {
    return index == kNoIndex ? kNoKey
                             : edge3d::key_of(distance <= squared_radius ? 0 : distance, index);
  }
  __device__ Key key_of(const TreeNode& node) const {
    return key(squared_distance_to_box(node.box.low, node.box.high, query), node.lowest_index);
  }
  __device__ Key bound() const { return nearest.bound(); }
  __device__ void offer(const SortedPoint& p) {
    nearest.offer(key(squared_distance(p.point, query), p.index));
  }
};

__global__ void search_tree(const TreeJob job) {
  const Neighbours& problem = job.problem;
  const int64_t row = warp_in_grid(), item = row / problem.query_count;
  if (item >= problem.batch) return;
  const Point query = problem.query(row);
  answer(problem, row, is_present(query), [&](WarpNearest& nearest) {
    TreeSearch search{nearest, query, problem.squared_radius};
    job.tree.visit(item, search);
  });
}

Grid grid_for(const Search& search) {
  return grid_of_warps(int64_t(search.batch) * search.query_count);
}

}  // namespace

size_t search_cuda_workspace(int64_t batch, int64_t count) {
  Workspace workspace;
  PointTree(batch, count, workspace);
  return workspace.bytes();
}

// Building the tree takes a dozen launches.
bool search_wants_tree(const Search& search) {
  const double pairs = double(search.batch) * search.query_count * search.count;
  return use_large_variant(search.count > 32768 ||
                           (search.count > 4096 && pairs > 5e5 * multiprocessor_count()));
}

void search_tree_cuda(const KnnProblem& problem, float squared_radius, const CudaLaunch& launch) {
  Workspace workspace(launch.workspace);
  const TreeJob job{{problem, squared_radius}, PointTree(problem.batch, problem.count, workspace)};
  job.tree.build(problem.cloud(0), launch);
  launch_kernel(search_tree, grid_for(problem), launch, job);
}

void knn_cuda(const KnnProblem& problem, const CudaLaunch& launch) {
  if (problem.width == 3 && search_wants_tree(problem))
    return search_tree_cuda(problem, -1, launch);
  const auto kernel = problem.width != 3            ? search_features
                      : problem.count <= 16 * kWarp ? search_points<16>
                                                    : search_points<32>;
  launch_kernel(kernel, grid_for(problem), launch, Neighbours{problem, -1});
}

}  // namespace edge3d
