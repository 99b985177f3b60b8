// The first convolution of a voxel network, on a 0/1 grid. The cells of a window along z are a
// small number, so each row of a window is one look-up in a table of sums, and an empty row is
// none.
#pragma once

#include "core/isa.h"
#include "training/training_operator.h"

namespace edge3d {

constexpr int kMaxGridKernel = 6;

struct GridConvProblem {
  int batch, side, kernel, stride, channels;
  const Word* grids;  // [batch, side, side], z along the bits.

  int out_side() const { return (side - kernel) / stride + 1; }
  // A table is [2^kernel, kernel, kernel] rows of channels, and then a row for the bias.
  int table_rows() const { return (kernel * kernel << kernel) + 1; }
};

// `output` is [batch, out_side, out_side, out_side, channels].
template <Isa>
void grid_conv_cpu(const GridConvProblem& problem, const float* table, float* output,
                   const Threads& threads);

// `tables` is [parts, table_rows, channels].
template <Isa>
void grid_conv_gradient_cpu(const GridConvProblem& problem, const float* output_gradient, int parts,
                            float* tables, const Threads& threads);

}  // namespace edge3d
