#pragma once

#include "core/isa.h"
#include "core/operator.h"

namespace edge3d {

// Each query's features are its three neighbours', weighted by inverse squared distance.
struct InterpolateProblem {
  int batch;
  int count;
  int query_count;
  int channels;
  const float* features;   // [batch, count, channels]
  const int64_t* indices;  // [batch, query_count, 3]
  const float* distances;  // Squared, as kNN gives them.
  float* output;           // [batch, query_count, channels]
};

class Blend {
 public:
  // `row` counts queries through the whole batch.
  EDGE3D_SHARED Blend(const InterpolateProblem& problem, int64_t row) {
    const int64_t first_point = row / problem.query_count * problem.count;
    for (int n = 0; n < 3; ++n) {
      rows_[n] = problem.features +
                 (first_point + safe_index(problem.indices[3 * row + n], problem.count)) *
                     problem.channels;
      weights_[n] = 1 / (problem.distances[3 * row + n] + 1e-8f);
    }
    // An absent query's distances are infinite, and it gets zeros.
    const float total = greater(weights_[0] + weights_[1] + weights_[2], 1e-37f);
    for (float& weight : weights_) weight /= total;
  }

  EDGE3D_SHARED float operator()(int channel) const {
    return rows_[0][channel] * weights_[0] + rows_[1][channel] * weights_[1] +
           rows_[2][channel] * weights_[2];
  }

 private:
  const float* rows_[3];
  float weights_[3];
};

template <Isa>
void interpolate_cpu(const InterpolateProblem& problem, const Threads& threads);

void interpolate_cuda(const InterpolateProblem& problem, const CudaLaunch& launch);

}  // namespace edge3d
