// Walking a cloud a vector at a time.
#pragma once

#include "cpu/simd.h"

namespace edge3d {
namespace {

// Calls visit(first index, points). The last vector is filled up with absent points.
template <class Visit>
EDGE3D_INLINE void for_each_vector(const Point* points, int count, const Visit& visit) {
  int first = 0;
  for (; first + kLanes <= count; first += kLanes) visit(first, load_points(points + first));
  if (first == count) return;
  Point tail[kLanes];
  for (int lane = 0; lane < kLanes; ++lane) {
    tail[lane] = first + lane < count ? points[first + lane] : Point{kNaN, kNaN, kNaN};
  }
  visit(first, load_points(tail));
}

// Zero for a point that is present and NaN for one that is not.
EDGE3D_INLINE Floats nan_if_absent(const Xyz<Floats>& p) {
  return ((p.x - p.x) + (p.y - p.y)) + (p.z - p.z);
}

// The box around many vectors of points. NaN coordinates are passed over.
class VectorBox {
 public:
  EDGE3D_INLINE void include(const Xyz<Floats>& p) {
    low_ = {lesser(p.x, low_.x), lesser(p.y, low_.y), lesser(p.z, low_.z)};
    high_ = {greater(p.x, high_.x), greater(p.y, high_.y), greater(p.z, high_.z)};
  }

  EDGE3D_INLINE Box reduced() const {
    return {{least_lane(low_.x), least_lane(low_.y), least_lane(low_.z)},
            {greatest_lane(high_.x), greatest_lane(high_.y), greatest_lane(high_.z)}};
  }

 private:
  Xyz<Floats> low_{splat(kInfinity), splat(kInfinity), splat(kInfinity)};
  Xyz<Floats> high_{splat(-kInfinity), splat(-kInfinity), splat(-kInfinity)};
};

inline Box bounding_box(const Point* points, int count) {
  VectorBox box;
  for_each_vector(points, count, [&](int, const Xyz<Floats>& p) {
    const Floats absent = nan_if_absent(p);
    box.include({p.x + absent, p.y + absent, p.z + absent});
  });
  return box.reduced();
}

}  // namespace
}  // namespace edge3d
