#pragma once

#include "core/isa.h"
#include "core/operator.h"

namespace edge3d {

// Each query's features are the weighted sum of its neighbours', with whatever weights a graph has.
struct BlendRowsProblem {
  int64_t rows;  // Queries, through the whole batch.
  int query_count;
  int count;
  int k;
  int channels;
  const float* features;   // [batch, count, channels]
  const int64_t* indices;  // [batch, query_count, k]
  const float* weights;    // [batch, query_count, k]
  float* output;           // [batch, query_count, channels]

  EDGE3D_SHARED const float* neighbour(int64_t row, int n) const {
    return features +
           (row / query_count * count + safe_index(indices[row * k + n], count)) * channels;
  }
};

template <Isa>
void blend_rows_cpu(const BlendRowsProblem& problem, const Threads& threads);

void blend_rows_cuda(const BlendRowsProblem& problem, const CudaLaunch& launch);

}  // namespace edge3d
