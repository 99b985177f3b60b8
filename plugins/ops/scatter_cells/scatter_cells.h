// From the rows of a map's live cells to the whole map, channel-first, as standard operators take
// it. On the way they can go through a real layer of one tap, such as a detector's head, so that
// only its few channels are ever written for every cell.
#pragma once

#include "ops/edge_conv/edge_conv.h"
#include "ops/live_cells/live_cells.h"

namespace edge3d {

struct ScatterCellsProblem {
  int batch;
  LiveMap live;
  EdgeLayer layer;     // Without weights, rows are copied as they are.
  const float* rows;   // [batch, cells, layer.channels]
  const float* empty;  // [layer.out_channels]
  float* output;       // [batch, layer.out_channels, cells]

  EDGE3D_SHARED const float* row(int64_t item, int index) const {
    return rows + (item * live.cells + index) * layer.channels;
  }
};

template <Isa>
void scatter_cells_cpu(const ScatterCellsProblem& problem, const Threads& threads);

void scatter_cells_cuda(const ScatterCellsProblem& problem, const CudaLaunch& launch);

}  // namespace edge3d
