// Linear layers in a row on 8-bit integers, applied to rows or to an EdgeConv's edges, and then
// perhaps a maximum over each group of them. Only the first input and the last output are floats.
//
//   bytes  = to_byte(activated(input * scale) + zero)
//   bytes  = to_byte(activated(weights . bytes * scale + bias) + zero)     each layer but the last
//   output = activated(weights . bytes * scale + bias)
//
// The sums are exact and no multiply is fused with an add, so every kernel gives the same bits.
//
// That needs weights within a budget. Of each 16 input channels, take the eight with c % 4 < 2, or
// the other eight: their positive weights add up to at most 128, as do their negative ones. Eight
// products then fit in 16 bits, so that a processor with no dot product instruction neither
// saturates nor has to widen each one.
#pragma once

#include "ops/edge_conv/edge_conv.h"

namespace edge3d {

constexpr int kMaxInt8Layers = 4;
constexpr int kMaxInt8Channels = 2048;  // Of the first layer's input.
constexpr int kMaxInt8Hidden = 512;     // Between two layers.
constexpr int kStrip = 32;              // Channels are padded to a multiple of this.
constexpr int kQuad = 4;                // Input channels in one word.

// From sums, or from the input, to the next layer's bytes or the output.
struct Int8Stage {
  int width;
  float slope;         // Of the activation below zero, from 0 to 1.
  const float* scale;  // [padded()], never negative.
  const float* bias;   // [padded()]. The input's is not read.
  const float* zero;   // [padded()]. The output's is not read, nor any after a slope of 0.

  EDGE3D_SHARED int padded() const { return round_up(width, kStrip); }
};

struct Int8Layer : Int8Stage {
  int quads;               // Of its padded input.
  const int32_t* weights;  // [padded() / kPanel, quads, kPanel]
  const int32_t* totals;   // [padded()]: each output's weights, added up.

  EDGE3D_SHARED const int32_t* column(int out_channel) const {
    return weights + int64_t(out_channel / kPanel) * quads * kPanel + out_channel % kPanel;
  }
};

struct Int8MlpProblem {
  Edges edges;        // If `rows` is null.
  const float* rows;  // [groups, group_size, input.width]
  int64_t groups;
  int group_size;
  Int8Stage input;
  int layer_count;
  Int8Layer layers[kMaxInt8Layers];
  float* output;  // [groups, last().width]

  EDGE3D_SHARED const Int8Layer& last() const { return layers[layer_count - 1]; }
};

template <Isa>
void int8_mlp_cpu(const Int8MlpProblem& problem, const Threads& threads);

void int8_mlp_cuda(const Int8MlpProblem& problem, const CudaLaunch& launch);

}  // namespace edge3d
