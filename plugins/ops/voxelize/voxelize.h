#pragma once

#include "core/isa.h"
#include "core/operator.h"
#include "core/points.h"

namespace edge3d {

struct VoxelizeProblem {
  int batch;
  int count;   // Points in each cloud.
  int size;    // Cells along each side.
  float cell;  // Zero fits the cloud's longest side to all but the outermost cells.
  const Point* points;
  // One of these is null.
  float* occupancy;  // [batch, 1, size, size, size]
  Word* bits;        // [batch, size, size, row_words], z along the bits.

  EDGE3D_SHARED int row_words() const { return words_for(size); }
  EDGE3D_SHARED int grid_words() const { return size * size * row_words(); }
};

// Maps a cloud's coordinates to cells. The steps and their order match the ONNX function body.
class GridFrame {
 public:
  EDGE3D_SHARED GridFrame(const VoxelizeProblem& problem, const Box& box)
      : centre_(box.centre()), middle_(problem.size * 0.5f) {
    const Point half = box.half_sides();
    const float longest = greater(greater(half.x, half.y), half.z);
    const bool fitted = problem.cell == 0;
    scale_ = !fitted ? 1 / problem.cell : longest > kPointLike ? (middle_ - 1) / longest : 0;
    first_cell_ = fitted ? 1 : 0;
    last_cell_ = problem.size - 1 - first_cell_;
  }

  // In cells from the grid's centre.
  template <class T>
  EDGE3D_SHARED Xyz<T> offset(const Xyz<T>& p) const {
    return {(p.x - centre_.x) * scale_, (p.y - centre_.y) * scale_, (p.z - centre_.z) * scale_};
  }

  // False for an absent point too: its offset is infinite or NaN.
  template <class T>
  EDGE3D_SHARED auto contains(const Xyz<T>& offset) const {
    const float reach = middle_ + kRoundingSlack;
    const auto within = [&](T v) { return greater(v, -v) <= reach; };
    return within(offset.x) & within(offset.y) & within(offset.z);
  }

  // Truncate this to get the cell's index.
  template <class T>
  EDGE3D_SHARED T cell(T offset) const {
    return clamped(offset + middle_, first_cell_ - T{}, last_cell_ - T{});
  }

 private:
  static constexpr float kPointLike = 2e-36f;           // Dividing by less would overflow.
  static constexpr float kRoundingSlack = 1.0f / 1024;  // Keeps points on the grid's faces.

  Point centre_;
  float middle_;
  float scale_;
  float first_cell_;
  float last_cell_;
};

template <Isa>
void voxelize_cpu(const VoxelizeProblem& problem, const Threads& threads);

void voxelize_cuda(const VoxelizeProblem& problem, const CudaLaunch& launch);
size_t voxelize_cuda_workspace(int64_t batch, int64_t count);

}  // namespace edge3d
