// An edge convolution and its gradient: the maximum over each centre's neighbours of
// layer(activation(... layer(activation(edge)))). The edges never reach memory, and the last
// layer's gradient visits only those that won a maximum.
#pragma once

#include "ops/edge_conv/edge_conv.h"
#include "training/training_operator.h"

namespace edge3d {

constexpr int kChunkEdges = 60;  // Whole centres, for the usual k of 15 and 20.

struct EdgeMlpProblem : Edges {
  Activation activation;
  int layer_count;
  int widths[kMaxEdgeLayers + 1];  // The edges', and then each layer's.
  // For each layer in turn, its weights [out, in] and then its bias [out].
  const float* parameters;

  int out_channels() const { return widths[layer_count]; }

  // Where a layer's parameters start. That of `layer_count` is their number.
  int start_of(int layer) const {
    int start = 0;
    for (int i = 0; i < layer; ++i) start += (widths[i] + 1) * widths[i + 1];
    return start;
  }
};

struct EdgeMlpGradients {
  int parts;
  const int32_t* winners;  // [batch, centres, out_channels], which neighbour won.
  const float* output;     // [batch, centres, out_channels]
  float* parameters;       // [parts, all of them]
  float* neighbour_terms;
  float* centre_terms;
};

template <Isa>
void edge_mlp_cpu(const EdgeMlpProblem& problem, float* output, int32_t* winners,
                  const Threads& threads);

template <Isa>
void edge_mlp_gradient_cpu(const EdgeMlpProblem& problem, const EdgeMlpGradients& gradients,
                           const Threads& threads);

}  // namespace edge3d
