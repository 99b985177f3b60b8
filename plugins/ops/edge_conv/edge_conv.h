// EdgeConv after its first layer, which is linear and so was applied to each point beforehand. An
// edge's value is then the sum of a term for its neighbour and a term for its centre.
#pragma once

#include "core/isa.h"
#include "core/operator.h"

namespace edge3d {

struct Edges {
  int batch;
  int count;  // Points that can be neighbours.
  int centres;
  int k;
  int channels;
  const float* neighbour_terms;  // [batch, count, channels]
  const float* centre_terms;     // [batch, centres, channels]
  const int64_t* indices;        // [batch, centres, k]

  // `row` counts centres through the whole batch.
  EDGE3D_SHARED int64_t rows() const { return int64_t(batch) * centres; }
  EDGE3D_SHARED const float* centre(int64_t row) const { return centre_terms + row * channels; }
  EDGE3D_SHARED const float* cloud(int64_t row) const {
    return neighbour_terms + row / centres * count * channels;
  }
  EDGE3D_SHARED int neighbour_offset(int64_t row, int n) const {
    return safe_index(indices[row * k + n], count) * channels;
  }

  // Neighbour lists are often filled up with their first entry, and repeats change no maximum.
  EDGE3D_SHARED int distinct(int64_t row) const {
    int found = k;
    while (found > 1 && indices[row * k + found - 1] == indices[row * k]) --found;
    return found;
  }

  // A group with too few points may also be filled up by repeating each.
  bool are_alike(const float* terms, const float* others) const {
    return *terms == *others && !memcmp(terms, others, channels * sizeof(float));
  }
};

constexpr int kMaxEdgeLayers = 3;
// With any layer. Wider products are for the back end's library.
constexpr int kMaxEdgeWidth = 256;
constexpr int kPanel = 16;  // Output channels that are adjacent in the weights.
constexpr int kPanelPair = 2 * kPanel;

struct EdgeLayer {
  int channels;
  int out_channels;
  const float* weights;  // [padded() / kPanel, channels, kPanel]
  const float* bias;     // [padded()]

  EDGE3D_SHARED int padded() const { return round_up(out_channels, kPanelPair); }
};

inline void append_layer_inputs(const EdgeLayer& layer, std::vector<InputSpec>& inputs) {
  inputs.push_back({"weights", DType::kFloat, {layer.padded() / kPanel, layer.channels, kPanel}});
  inputs.push_back({"bias", DType::kFloat, {layer.padded()}});
}

// output = max over the neighbours of act(layer(... act(layer(act(edge))))), without the
// [centres, k, channels] tensors ever reaching memory.
struct EdgeConvProblem : Edges {
  float slope;        // Of the activation below zero, from 0 to 1.
  float last_slope;   // The same, or 1 where the last layer has no activation.
  bool may_use_half;  // Whether a GPU may round the layers' inputs and weights to float16.
  int layer_count;
  EdgeLayer layers[kMaxEdgeLayers];
  int out_channels;
  float* output;  // [batch, centres, out_channels]
};

template <class T>
EDGE3D_SHARED T activated(T value, float slope) {
  return greater(value * slope, value);
}

// The sign of every edge.
struct PackEdgesProblem : Edges {
  Word* bits;  // [batch, centres, k, words_for(channels)]
};

template <Isa>
void edge_conv_cpu(const EdgeConvProblem& problem, const Threads& threads);
template <Isa>
void pack_edges_cpu(const PackEdgesProblem& problem, const Threads& threads);

void edge_conv_cuda(const EdgeConvProblem& problem, const CudaLaunch& launch);
void pack_edges_cuda(const PackEdgesProblem& problem, const CudaLaunch& launch);

}  // namespace edge3d
