// The arithmetic on coordinates that every kernel must round alike. T is float or a float vector.
#pragma once

#include "core/numeric.h"

namespace edge3d {

template <class T>
struct Xyz {
  T x, y, z;
};

using Point = Xyz<float>;

// v - v is zero for a finite v and NaN otherwise.
template <class T>
EDGE3D_SHARED auto is_present(const Xyz<T>& p) {
  return ((p.x - p.x) + (p.y - p.y)) + (p.z - p.z) == 0.0f;
}

template <class T, class U>
EDGE3D_SHARED auto squared_distance(const Xyz<T>& a, const Xyz<U>& b) {
  const auto dx = a.x - b.x, dy = a.y - b.y, dz = a.z - b.z;
  return (dx * dx + dy * dy) + dz * dz;
}

// Never more than squared_distance() to a point in the box, rounding included: each step is the
// same one, on a difference that is no larger.
template <class T, class U>
EDGE3D_SHARED T squared_distance_to_box(const Xyz<T>& low, const Xyz<T>& high, const Xyz<U>& p) {
  const Xyz<T> nearest{clamped(p.x - T{}, low.x, high.x), clamped(p.y - T{}, low.y, high.y),
                       clamped(p.z - T{}, low.z, high.z)};
  return squared_distance(nearest, p);
}

struct Box {
  Point low{kInfinity, kInfinity, kInfinity};
  Point high{-kInfinity, -kInfinity, -kInfinity};

  EDGE3D_SHARED void include(const Box& other) {
    low = {lesser(low.x, other.low.x), lesser(low.y, other.low.y), lesser(low.z, other.low.z)};
    high = {greater(high.x, other.high.x), greater(high.y, other.high.y),
            greater(high.z, other.high.z)};
  }

  // Halving first keeps the largest floats finite.
  EDGE3D_SHARED Point centre() const {
    return {low.x * 0.5f + high.x * 0.5f, low.y * 0.5f + high.y * 0.5f,
            low.z * 0.5f + high.z * 0.5f};
  }

  EDGE3D_SHARED Point half_sides() const {
    return {high.x * 0.5f - low.x * 0.5f, high.y * 0.5f - low.y * 0.5f,
            high.z * 0.5f - low.z * 0.5f};
  }
};

}  // namespace edge3d
