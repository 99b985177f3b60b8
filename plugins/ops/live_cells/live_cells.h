// The cells of a map that are worth computing. All the others hold one known value, the empty one.
//
// A live map is int32 [batch, 2, *size]. Its first plane gives each cell's row, or -1. Its second
// lists the live cells in rising order, and then -1. Real values that go with it have the shape
// [batch, *size, channels], but fill only the first rows, one for each live cell: no shape depends
// on the data, and yet only the memory of live cells is touched.
#pragma once

#include "ops/binary_conv/binary_conv.h"

namespace edge3d {

// A host may time a kernel on arbitrary data, so no entry is trusted to be in range.
struct LiveMap {
  const int32_t* planes;  // Null where every cell is live.
  int cells;              // In one batch item.

  EDGE3D_SHARED int row_of(int64_t item, int cell) const { return entry(2 * item, cell); }
  EDGE3D_SHARED int cell_of(int64_t item, int row) const { return entry(2 * item + 1, row); }

 private:
  EDGE3D_SHARED int entry(int64_t plane, int index) const {
    return planes ? lesser(planes[plane * cells + index], cells - 1) : index;
  }
};

inline InputSpec live_input(const char* name, int rank) {
  std::vector<int64_t> shape(2 + rank, kAny);
  shape[1] = 2;
  return {name, DType::kInt32, std::move(shape)};
}

// For check(): `tensor` has this batch and, from `first_axis` on, these spatial sizes.
void require_same_map(const Tensor& tensor, int first_axis, int64_t batch,
                      std::span<const int64_t> sizes, const char* name);

// An output is live where its window covers a live pixel.
struct LiveCellsProblem : Sliding {
  int batch;
  // Of each pixel, which is live if any is not zero. Zero means that the input is a live map.
  int words;
  bool padding_is_live;
  const Word* input;
  int32_t* output;

  EDGE3D_SHARED int pixel_words() const { return greater(words, 1); }
  EDGE3D_SHARED const Word* item_input(int64_t item) const {
    return input + item * pixels() * (words ? words : 2);
  }
  // A word of the input that says "not live".
  EDGE3D_SHARED Word blank() const { return words ? 0 : ~Word{0}; }
};

template <Isa>
void live_cells_cpu(const LiveCellsProblem& problem, const Threads& threads);

constexpr int kCellsPerCudaBlock = 256;  // The workspace holds a count for each.

void live_cells_cuda(const LiveCellsProblem& problem, const CudaLaunch& launch);

}  // namespace edge3d
