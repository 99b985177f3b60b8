#pragma once

#include "ops/knn/knn.h"

namespace edge3d {

// The first k points by index within the radius, filled up with the first. An empty ball gives the
// nearest point.
struct BallQueryProblem : Search {
  float squared_radius;
};

template <Isa>
void ball_query_cpu(const BallQueryProblem& problem, const Threads& threads);

void ball_query_cuda(const BallQueryProblem& problem, const CudaLaunch& launch);

}  // namespace edge3d
