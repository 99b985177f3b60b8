#pragma once

#include "core/isa.h"
#include "core/operator.h"

namespace edge3d {

// ReduceMax over one axis, which ONNX Runtime's CPU provider does a value at a time.
struct MaxOverAxisProblem {
  int64_t outer;
  int length;
  int inner;
  const float* input;  // [outer, length, inner]
  float* output;       // [outer, inner]
};

template <Isa>
void max_over_axis_cpu(const MaxOverAxisProblem& problem, const Threads& threads);

void max_over_axis_cuda(const MaxOverAxisProblem& problem, const CudaLaunch& launch);

}  // namespace edge3d
