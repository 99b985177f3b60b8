// Occupancy seen from above, over a fixed range, with slices of height as channels.
#pragma once

#include "core/isa.h"
#include "core/operator.h"
#include "core/points.h"

namespace edge3d {

struct BirdsEyeProblem {
  int batch;
  int count;  // Points in each cloud.
  Xyz<int> shape;
  int margin;    // Cells at each end of x and y that stay empty.
  Point corner;  // The lowest.
  Point cell;    // Its sides.
  const Point* points;
  // One of these is null.
  float* occupancy;  // [batch, shape.z, shape.x, shape.y]
  Word* bits;        // [batch, shape.x, shape.y, words()]

  EDGE3D_SHARED int words() const { return words_for(shape.z); }
  EDGE3D_SHARED int columns() const { return shape.x * shape.y; }
  // Words or floats of one cloud's output.
  EDGE3D_SHARED int item_size() const { return columns() * (bits ? words() : shape.z); }

  // In cells from the corner, rounded as in the ONNX function body. Truncate it to get the cell.
  template <class T>
  EDGE3D_SHARED Xyz<T> position(const Xyz<T>& p) const {
    return {(p.x - corner.x) / cell.x, (p.y - corner.y) / cell.y, (p.z - corner.z) / cell.z};
  }

  // False for an absent point too: its position is infinite or NaN.
  template <class T>
  EDGE3D_SHARED auto contains(const Xyz<T>& position) const {
    const auto within = [](T v, int size, int unused) {
      return (v >= float(unused)) & (v < float(size - unused));
    };
    return within(position.x, shape.x, margin) & within(position.y, shape.y, margin) &
           within(position.z, shape.z, 0);
  }
};

template <Isa>
void birds_eye_cpu(const BirdsEyeProblem& problem, const Threads& threads);

void birds_eye_cuda(const BirdsEyeProblem& problem, const CudaLaunch& launch);

}  // namespace edge3d
