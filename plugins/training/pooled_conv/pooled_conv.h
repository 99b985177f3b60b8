// The gradient of max_pool(conv(activation(input))). Only the window that won each maximum gets
// any, so this does the pool's volume times less work than a dense convolution's gradient.
#pragma once

#include "core/isa.h"
#include "training/training_operator.h"

namespace edge3d {

// Channels are last, so a window is a few runs of consecutive values.
struct PooledConvGradientProblem {
  int batch, pixels, channels;
  int windows, pools, out_channels;
  int runs, run_pixels;
  int parts;
  Activation activation;
  const int* run_starts;  // [runs], in pixels from the window's first.

  const float* input;            // [batch, pixels, channels]
  const float* weights;          // [out_channels, runs, run_pixels * channels]
  const int64_t* window_starts;  // [windows], each one's first pixel.
  const int64_t* winners;        // [batch, pools, out_channels], which window won.
  const float* output_gradient;  // [batch, pools, out_channels]
  float* input_gradient;
  float* weight_gradients;  // [parts, *weights]

  int run_length() const { return run_pixels * channels; }
  int window_pixels() const { return run_starts[runs - 1] + run_pixels; }
};

template <Isa>
void pooled_conv_gradient_cpu(const PooledConvGradientProblem& problem, const Threads& threads);

}  // namespace edge3d
