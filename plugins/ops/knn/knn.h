#pragma once

#include "core/isa.h"
#include "core/operator.h"
#include "core/points.h"

namespace edge3d {

constexpr int kMaxNeighbours = 1 << 16;

// What kNN and ball query share: for each query, k indices into the points.
struct Search {
  int batch;
  int count;
  int query_count;
  int k;
  int width;
  const float* points;   // [batch, count, width]
  const float* queries;  // [batch, query_count, width]
  int64_t* indices;      // [batch, query_count, k]

  static Search of(Tensors inputs, int k, const Tensor& indices) {
    return {int(inputs[0].shape[0]), int(inputs[0].shape[1]),
            int(inputs[1].shape[1]), k,
            int(inputs[0].shape[2]), inputs[0].as<float>(),
            inputs[1].as<float>(),   indices.as<int64_t>()};
  }

  // These two need a width of three. `row` counts queries through the whole batch.
  EDGE3D_SHARED const Point* cloud(int64_t item) const {
    return reinterpret_cast<const Point*>(points) + item * count;
  }
  EDGE3D_SHARED const Point& query(int64_t row) const {
    return reinterpret_cast<const Point*>(queries)[row];
  }
};

struct KnnProblem : Search {
  float* distances;  // Squared, [batch, query_count, k].
};

template <Isa>
void knn_cpu(const KnnProblem& problem, const Threads& threads);

void knn_cuda(const KnnProblem& problem, const CudaLaunch& launch);

// Ball query shares the search of a tree. It gives no distances, and kNN a negative radius.
bool search_wants_tree(const Search& search);
void search_tree_cuda(const KnnProblem& problem, float squared_radius, const CudaLaunch& launch);
size_t search_cuda_workspace(int64_t batch, int64_t count);

}  // namespace edge3d
