#include "cpu/scratch.h"
#include "ops/edge_conv/products.h"
#include "ops/live_cells/chunks.h"
#include "ops/scatter_cells/scatter_cells.h"

namespace edge3d {
namespace {

void scatter_chunk(const ScatterCellsProblem& problem, const Chunk& chunk) {
  const EdgeLayer layer = problem.layer;
  const int cells = problem.live.cells;
  float* planes = problem.output + chunk.item * layer.out_channels * cells;
  for (int c = 0; c < layer.out_channels; ++c)
    std::fill(planes + c * cells + chunk.first_cell, planes + c * cells + chunk.end_cell,
              float{problem.empty[c]});

  thread_local Scratch<float> scratch;
  float *inputs = scratch.reserve(2 * kRows * kPitch), *products = inputs + kRows * kPitch;
  for (int first = 0; first < chunk.rows; first += kRows) {
    const int count = lesser(kRows, chunk.rows - first);
    const float* rows = problem.row(chunk.item, chunk.first_row + first);
    if (layer.weights) {
      for (int i = 0; i < kRows; ++i)
        std::copy_n(rows + lesser(i, count - 1) * layer.channels, layer.channels,
                    inputs + i * kPitch);
      multiply_dense<false>(layer, 0, inputs, kRows, products);
    }
    for (int i = 0; i < count; ++i) {
      const float* values = layer.weights ? products + i * kPitch : rows + i * layer.channels;
      float* cell = planes + chunk.cells[first + i];
      for (int c = 0; c < layer.out_channels; ++c) cell[c * cells] = values[c];
    }
  }
}

}  // namespace

template <>
void scatter_cells_cpu<kIsa>(const ScatterCellsProblem& problem, const Threads& threads) {
  const EdgeLayer& layer = problem.layer;
  const double nanoseconds =
      layer.out_channels * (2 + (layer.weights ? 0.015 * layer.channels : 0));
  for_each_chunk(problem.live, problem.batch, kRows, nanoseconds, threads,
                 [&](const Chunk& chunk) { scatter_chunk(problem, chunk); });
}

}  // namespace edge3d
