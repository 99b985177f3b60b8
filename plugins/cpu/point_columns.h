#pragma once

#include "cpu/cloud.h"
#include "cpu/scratch.h"

namespace edge3d {
namespace {

// Points with their indices, one array for each coordinate. A loop that stores anything should use
// a local copy, which the compiler can keep in registers.
struct PointView {
  static constexpr int32_t kFiller = INT32_MAX;

  EDGE3D_INLINE Xyz<Floats> vector(int first) const {
    return {load(x + first), load(y + first), load(z + first)};
  }
  EDGE3D_INLINE Point point(int i) const { return {x[i], y[i], z[i]}; }

  EDGE3D_INLINE void set(int i, const Point& p, int id) {
    x[i] = p.x, y[i] = p.y, z[i] = p.z, ids[i] = id;
  }

  EDGE3D_INLINE void set_vector(int first, const Xyz<Floats>& p, Ints numbers) {
    store(x + first, p.x), store(y + first, p.y), store(z + first, p.z),
        store(ids + first, numbers);
  }

  // Filler is NaN, so its distance to anything sorts after infinity.
  EDGE3D_INLINE void fill_vector(int first) {
    set_vector(first, {splat(kNaN), splat(kNaN), splat(kNaN)}, splat(kFiller));
  }

  float *x, *y, *z;
  int32_t* ids;
};

class PointColumns : public PointView {
 public:
  // Leaves room to fill up a last vector.
  void reserve(size_t count) {
    // The odd extra line keeps the arrays out of each other's cache sets.
    const size_t pitch = round_up(count + kLanes, 32) + 16;
    x = coordinates_.reserve(3 * pitch);
    y = x + pitch;
    z = y + pitch;
    ids = ids_.reserve(pitch);
  }

  // Takes a cloud's present points, in order and followed by filler, and returns their number.
  int assign(const Point* points, int count, int spare = 0) {
    reserve(count + spare);
    int present = 0;
    for_each_vector(points, count, [&](int first, const Xyz<Floats>& p) {
      Word lanes = to_bits(is_present(p));
      if (lanes == low_bits(kLanes)) {
        set_vector(present, p, lane_numbers() + first);
        present += kLanes;
        return;
      }
      for (; lanes; lanes &= lanes - 1) {
        const int id = first + __builtin_ctz(lanes);
        set(present++, points[id], id);
      }
    });
    fill_vector(present);
    return present;
  }

 private:
  Scratch<float> coordinates_;
  Scratch<int32_t> ids_;
};

}  // namespace
}  // namespace edge3d
