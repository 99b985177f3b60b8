// The spatial index of FPS, kNN and ball query: each cloud's points in an order that keeps
// neighbours together, under a tree of boxes. A node has 32 children, one for each lane of a warp.
// Only speed depends on it, never a result.
#pragma once

#include "core/workspace.h"
#include "cuda/collective.cuh"

namespace edge3d {

constexpr int32_t kNoIndex = INT32_MAX;

struct alignas(16) SortedPoint {
  Point point;
  int32_t index;  // In its cloud, or kNoIndex if it is absent.
};

struct alignas(16) TreeNode {
  Box box;
  int32_t lowest_index;  // kNoIndex if it holds no point.
};

struct PointTree {
  static constexpr int kMaxLevels = 5;  // Enough for kMaxPoints.
  static constexpr int kPadding = 4 * kWarp;

  int64_t batch;
  int count;
  int padded;  // The count, with absent points up to a multiple of kPadding.
  int levels = 0;
  int widths[kMaxLevels] = {};  // Nodes in each level. Leaves first, and at most 32 in the last.
  TreeNode* nodes[kMaxLevels] = {};  // Each [batch, its width].
  SortedPoint* sorted;               // [batch, padded]

  PointTree(int64_t batch, int64_t count, Workspace& workspace);
  void build(const Point* points, const CudaLaunch& launch) const;

  // Calls search.offer() with a point for each lane, for every leaf whose search.key_of(node) is
  // below search.bound(), least key first. Keys have 64 bits and are not negative.
  template <int Level = kMaxLevels - 1, class Search>
  __device__ void visit(int64_t item, Search& search, int parent = 0) const {
    const int child = parent * kWarp + lane_index();
    if constexpr (Level < 0) {
      search.offer(sorted[item * padded + child]);
    } else {
      const bool is_above_top = Level >= levels;
      int64_t key = is_above_top && child == 0 ? 0 : INT64_MAX;
      if (child < widths[Level]) key = search.key_of(nodes[Level][item * widths[Level] + child]);
      while (warp_any(key < search.bound())) {
        const int next = is_above_top ? 0 : lane_of_least(key);
        if (lane_index() == next) key = INT64_MAX;
        visit<Level - 1>(item, search, parent * kWarp + next);
      }
    }
  }

 private:
  __device__ static int lane_of_least(int64_t key) {
    const int32_t high = int32_t(key >> 32);
    const Word low = high == warp_min(high) ? Word(key) : ~Word{0};
    const int32_t signed_low = int32_t(low ^ Word{1} << 31);
    return first_lane(signed_low == warp_min(signed_low));
  }

  void* sorting_memory_;
};

}  // namespace edge3d
