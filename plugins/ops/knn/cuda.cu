// A warp answers one query, and keeps the 32 nearest so far in order across its lanes. A larger k
// takes further passes, each beyond the last neighbour of the one before.
#include "core/cells.h"
#include "core/variant.h"
#include "cuda/collective.cuh"
#include "ops/knn/knn.h"

namespace edge3d {
namespace {

// A distance's bits above an index, so that keys sort by distance and then index.
using Key = long long;
constexpr Key kNoKey = Key{kInfinityBits} << 32 | INT32_MAX;

__device__ Key key_of(float distance, int index) { return Key{bits_of(distance)} << 32 | index; }

class WarpNearest {
 public:
  __device__ WarpNearest(int wanted, Key after) : last_lane_(wanted - 1), after_(after) {}

  // Each lane offers a key, or kNoKey.
  __device__ void offer(Key key) {
    for (Word lanes = __ballot_sync(kAllLanes, after_ < key && key < worst_); lanes;
         lanes &= lanes - 1) {
      const Key offered = __shfl_sync(kAllLanes, key, __ffs(lanes) - 1);
      const Key before = __shfl_up_sync(kAllLanes, mine_, 1);
      if (offered < mine_) mine_ = lane_index() > 0 && offered < before ? before : offered;
    }
    worst_ = __shfl_sync(kAllLanes, mine_, last_lane_);
  }

  __device__ Key mine() const { return mine_; }
  __device__ Key worst() const { return worst_; }

 private:
  int last_lane_;
  Key after_;
  Key mine_ = kNoKey, worst_ = kNoKey;
};

// `scan(nearest)` offers every point that could be among the nearest.
template <class Scan>
__device__ void answer(const KnnProblem& problem, int64_t row, bool present, const Scan& scan) {
  Key after = -1, first = key_of(kInfinity, 0);
  for (int done = 0; done < problem.k; done += kWarp) {
    const int wanted = lesser(+kWarp, problem.k - done);
    WarpNearest nearest(wanted, after);
    if (present && after != kNoKey) scan(nearest);
    after = nearest.worst();
    const Key best = __shfl_sync(kAllLanes, nearest.mine(), 0);
    if (done == 0 && best != kNoKey) first = best;
    if (lane_index() < wanted) {
      const Key key = nearest.mine() == kNoKey ? first : nearest.mine();
      problem.indices[row * problem.k + done + lane_index()] = int32_t(key);
      problem.distances[row * problem.k + done + lane_index()] = float_of(int32_t(key >> 32));
    }
  }
}

__global__ void search_points(const KnnProblem problem) {
  const int64_t row = warp_in_grid(), item = row / problem.query_count;
  if (item >= problem.batch) return;
  const Point query = problem.query(row), *points = problem.cloud(item);
  answer(problem, row, is_present(query), [&](WarpNearest& nearest) {
    for (int start = 0; start < problem.count; start += kWarp) {
      const int i = start + lane_index();
      const bool present = i < problem.count && is_present(points[i]);
      nearest.offer(present ? key_of(squared_distance(points[i], query), i) : kNoKey);
    }
  });
}

__global__ void search_features(const KnnProblem problem) {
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

// The spatial index: a cloud's present points sorted by cell, with a box around each chunk.
constexpr int kChunk = 4 * kWarp;
constexpr int kSortThreads = 512;

struct alignas(16) SortedPoint {
  Point point;
  int32_t index;
};

struct IndexedJob {
  KnnProblem problem;
  SortedPoint* sorted;  // [batch, count]
  Box* boxes;           // [batch, chunks]
  int* present;         // [batch]

  EDGE3D_SHARED int chunks() const { return ceil_div(problem.count, kChunk); }
};

// A block for each cloud.
__global__ void __launch_bounds__(kSortThreads) build_index(const IndexedJob job) {
  constexpr int kCells = 1 << Cells::kMaxCuts;
  __shared__ int starts[kCells];
  const int64_t item = blockIdx.x;
  const int count = job.problem.count;
  const Point* points = job.problem.cloud(item);
  SortedPoint* sorted = job.sorted + item * count;
  for (int cell = threadIdx.x; cell < kCells; cell += kSortThreads) starts[cell] = 0;
  const Cells cells(block_bounding_box(points, count), Cells::kMaxCuts);
  const auto cell_of = [&](const Point& p) {
    const Point at = cells.position(p);
    return cells.part(0, int(at.x)) | cells.part(1, int(at.y)) | cells.part(2, int(at.z));
  };

  for (int i = threadIdx.x; i < count; i += kSortThreads) {
    if (is_present(points[i])) atomicAdd(starts + cell_of(points[i]), 1);
  }
  __syncthreads();
  int present = 0;
  for (int cell = threadIdx.x; cell < kCells; cell += kSortThreads) {
    const Scan scan = block_scan(starts[cell]);
    starts[cell] = present + scan.before;
    present += scan.total;
  }
  __syncthreads();
  for (int i = threadIdx.x; i < count; i += kSortThreads) {
    if (is_present(points[i])) sorted[atomicAdd(starts + cell_of(points[i]), 1)] = {points[i], i};
  }
  __syncthreads();

  if (threadIdx.x == 0) job.present[item] = present;
  for (int chunk = warp_index(); chunk * kChunk < present; chunk += kSortThreads / kWarp) {
    Box box;
    for (int i = chunk * kChunk + lane_index(); i < lesser((chunk + 1) * kChunk, present);
         i += kWarp) {
      box.include({sorted[i].point, sorted[i].point});
    }
    box = warp_box(box);
    if (lane_index() == 0) job.boxes[item * job.chunks() + chunk] = box;
  }
}

// The nearest chunk goes first, and its bound rules most others out.
__global__ void search_index(const IndexedJob job) {
  const KnnProblem& problem = job.problem;
  const int64_t row = warp_in_grid(), item = row / problem.query_count;
  if (item >= problem.batch) return;
  const Point query = problem.query(row);
  const SortedPoint* sorted = job.sorted + item * problem.count;
  const Box* boxes = job.boxes + item * job.chunks();
  const int present = job.present[item], chunks = ceil_div(present, kChunk);
  const auto box_key = [&](int chunk, int index) {
    return chunk < chunks
               ? key_of(squared_distance_to_box(boxes[chunk].low, boxes[chunk].high, query), index)
               : kNoKey;
  };

  answer(problem, row, chunks > 0 && is_present(query), [&](WarpNearest& nearest) {
    const auto offer_chunk = [&](int chunk) {
      for (int i = chunk * kChunk + lane_index(); i < (chunk + 1) * kChunk; i += kWarp) {
        nearest.offer(i < present
                          ? key_of(squared_distance(sorted[i].point, query), sorted[i].index)
                          : kNoKey);
      }
    };
    Key closest = kNoKey;
    for (int chunk = lane_index(); chunk < chunks; chunk += kWarp)
      closest = lesser(closest, box_key(chunk, chunk));
    const int first = int32_t(warp_reduce(closest, [](Key a, Key b) { return lesser(a, b); }));
    offer_chunk(first);
    for (int start = 0; start < chunks; start += kWarp) {
      const int chunk = start + lane_index();
      const Key key = chunk == first ? kNoKey : box_key(chunk, 0);
      for (Word near = __ballot_sync(kAllLanes, key < nearest.worst()); near; near &= near - 1) {
        offer_chunk(start + __ffs(near) - 1);
      }
    }
  });
}

}  // namespace

size_t knn_cuda_workspace(int64_t batch, int64_t count) {
  return batch *
         (count * sizeof(SortedPoint) + ceil_div(count, kChunk) * sizeof(Box) + sizeof(int));
}

void knn_cuda(const KnnProblem& problem, const CudaLaunch& launch) {
  const int64_t batch = problem.batch;
  const Grid grid = grid_of_warps(batch * problem.query_count);
  if (problem.width != 3) return launch_kernel(search_features, grid, launch, problem);
  if (!use_large_variant(problem.count > 8192 && problem.query_count > 1024)) {
    return launch_kernel(search_points, grid, launch, problem);
  }
  IndexedJob job{problem, static_cast<SortedPoint*>(launch.workspace), nullptr, nullptr};
  job.boxes = reinterpret_cast<Box*>(job.sorted + batch * problem.count);
  job.present = reinterpret_cast<int*>(job.boxes + batch * job.chunks());
  launch_kernel(build_index, {batch, kSortThreads}, launch, job);
  launch_kernel(search_index, grid, launch, job);
}

}  // namespace edge3d
