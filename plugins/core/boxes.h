// The arithmetic on upright boxes that every kernel must round alike. T is float or a float vector.
#pragma once

#include "core/points.h"

namespace edge3d {

constexpr int kBoxFields = 7;  // The centre, the length, width and height, and the yaw.
constexpr int kMaxBoxes = 3840;

template <class T>
struct UprightBox {
  Xyz<T> centre, half;
  T cos, sin;
};

// Libraries round sines differently, so each box comes with its yaw's cosine and sine.
struct BoxList {
  const float* boxes;
  const float* headings;

  EDGE3D_SHARED UprightBox<float> at(int64_t row, float margin) const {
    const float* box = boxes + row * kBoxFields;
    return {{box[0], box[1], box[2]},
            {box[3] * 0.5f + margin, box[4] * 0.5f + margin, box[5] * 0.5f + margin},
            headings[2 * row],
            headings[2 * row + 1]};
  }
};

template <class T, class U>
EDGE3D_SHARED auto in_frame_of(const UprightBox<T>& box, const Xyz<U>& p) {
  const auto dx = p.x - box.centre.x, dy = p.y - box.centre.y, dz = p.z - box.centre.z;
  return Xyz<decltype(+dx)>{dx * box.cos + dy * box.sin, dy * box.cos - dx * box.sin, dz};
}

// A point on a face is outside, and so is one with a NaN or an infinity.
template <class T, class U>
EDGE3D_SHARED auto contains(const UprightBox<T>& box, const Xyz<U>& p) {
  const auto local = in_frame_of(box, p);
  return (greater(local.x, -local.x) < box.half.x) & (greater(local.y, -local.y) < box.half.y) &
         (greater(local.z, -local.z) < box.half.z);
}

}  // namespace edge3d
