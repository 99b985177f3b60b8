// Attentive pooling: each channel is a mean over the edges, weighted by a softmax of their scores.
//
//   values = act(edge + length * along)
//   output = sum over the edges of softmax(layer(values)) * values
#pragma once

#include "ops/edge_conv/edge_conv.h"

namespace edge3d {

constexpr int kMaxAttended = 48;

struct AttentivePoolProblem : Edges {
  const float* lengths;  // [batch, centres, k]
  const float* along;    // [channels]
  float slope;
  EdgeLayer layer;
  float* output;  // [batch, centres, channels]
};

template <Isa>
void attentive_pool_cpu(const AttentivePoolProblem& problem, const Threads& threads);

void attentive_pool_cuda(const AttentivePoolProblem& problem, const CudaLaunch& launch);

}  // namespace edge3d
