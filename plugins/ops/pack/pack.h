#pragma once

#include "core/isa.h"
#include "core/operator.h"

namespace edge3d {

// Bit c of pixel p is set where directions[c] * input[outer, c, p] >= thresholds[c]. A channel-last
// tensor is the case of one pixel, with its leading axes in `outer`.
struct PackProblem {
  int64_t outer;
  int channels;
  int pixels;
  const float* input;       // [outer, channels, pixels]
  const float* directions;  // [channels], each +1 or -1.
  const float* thresholds;  // [channels]
  Word* output;             // [outer, pixels, words_for(channels)]
};

template <Isa>
void pack_cpu(const PackProblem& problem, const Threads& threads);

void pack_cuda(const PackProblem& problem, const CudaLaunch& launch);

}  // namespace edge3d
