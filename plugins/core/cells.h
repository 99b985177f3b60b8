#pragma once

#include "core/points.h"

namespace edge3d {

// Halves a box again and again across its longest side, and numbers the cells so that each half
// of every cut is a range of numbers. Sorting by cell therefore groups points as a k-d tree would.
// Only speed depends on it, never a result.
class Cells {
 public:
  static constexpr int kMaxCuts = 13;

  EDGE3D_SHARED Cells(const Box& box, int cuts) : low_(box.low) {
    const Point half = box.half_sides();
    float sides[3] = {half.x, half.y, half.z};
    for (int cut = 0; cut < cuts; ++cut) {
      const int axis = sides[0] >= greater(sides[1], sides[2]) ? 0 : sides[1] >= sides[2] ? 1 : 2;
      sides[axis] *= 0.5f;
      places_[axis] |= 1 << (cuts - 1 - cut);
      slices_[axis] *= 2;
    }
    const auto scale = [](int slices, float half_side) {
      return half_side > 1e-30f ? slices * 0.5f / half_side : 0;
    };
    scale_ = {scale(slices_[0], half.x), scale(slices_[1], half.y), scale(slices_[2], half.z)};
  }

  EDGE3D_SHARED int slices(int axis) const { return slices_[axis]; }

  // Truncate these to get the slice along each axis.
  template <class T>
  EDGE3D_SHARED Xyz<T> position(const Xyz<T>& p) const {
    const auto held = [&](T offset, int axis) {
      return clamped(offset, T{}, float(slices_[axis] - 1) - T{});
    };
    return {held((p.x - low_.x) * scale_.x, 0), held((p.y - low_.y) * scale_.y, 1),
            held((p.z - low_.z) * scale_.z, 2)};
  }

  // A cell's number is the OR of its three slices' parts.
  EDGE3D_SHARED int part(int axis, int slice) const {
    int number = 0;
    for (int places = places_[axis]; slice; slice >>= 1, places &= places - 1) {
      number |= slice & 1 ? places & -places : 0;
    }
    return number;
  }

 private:
  Point low_, scale_;
  int places_[3] = {};  // The bits of a number that each axis decides.
  int slices_[3] = {1, 1, 1};
};

}  // namespace edge3d
