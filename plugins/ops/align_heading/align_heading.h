// The steps and their order match the ONNX function body.
#pragma once

#include "core/isa.h"
#include "core/operator.h"
#include "core/points.h"

namespace edge3d {

// Turns each cloud about z into a pose that depends on its shape alone.
struct AlignHeadingProblem {
  int batch;
  int count;
  int turns;
  const Point* points;
  Point* aligned;  // [batch, turns, count]
};

// A point seen from above. T is float or a float vector.
template <class T>
struct Spot {
  T u, v;
};

// Spots are measured in units of four, so that no turn overflows.
constexpr float kSpotUnit = 4;

// NaN for an absent point.
template <class T>
EDGE3D_SHARED Spot<T> spot_of(const Xyz<T>& p, const Point& centre) {
  const T nan_unless_present = ((p.x - p.x) + (p.y - p.y)) + (p.z - p.z);
  return {(p.x - centre.x) * (1 / kSpotUnit) + nan_unless_present,
          (p.y - centre.y) * (1 / kSpotUnit) + nan_unless_present};
}

// Turned, and enlarged by 1 / cosine, which saves half of the products.
template <class T>
EDGE3D_SHARED Spot<T> turned(const Spot<T>& spot, float tangent) {
  return {spot.u + spot.v * tangent, spot.v - spot.u * tangent};
}

template <class T>
struct Rectangle {
  Spot<T> low{kInfinity - T{}, kInfinity - T{}}, high{-kInfinity - T{}, -kInfinity - T{}};

  // NaN is passed over.
  EDGE3D_SHARED void include(const Spot<T>& least, const Spot<T>& most) {
    low = {lesser(least.u, low.u), lesser(least.v, low.v)};
    high = {greater(most.u, high.u), greater(most.v, high.v)};
  }
  EDGE3D_SHARED Spot<T> centre() const {
    return {low.u * 0.5f + high.u * 0.5f, low.v * 0.5f + high.v * 0.5f};
  }
  EDGE3D_SHARED Spot<T> half_sides() const {
    return {high.u * 0.5f - low.u * 0.5f, high.v * 0.5f - low.v * 0.5f};
  }
};

// A heading is the angle 2 atan(index / 272), about 0.4 degrees a step. Its tangent and cosine are
// ratios of whole numbers, which every machine rounds alike.
struct Heading {
  static constexpr float kBase = 272;
  float index;

  EDGE3D_SHARED float tangent() const {
    return 2 * kBase * index / (kBase * kBase - index * index);
  }
  EDGE3D_SHARED float cosine() const {
    return (kBase * kBase - index * index) / (kBase * kBase + index * index);
  }
};

// Evenly spaced headings about a middle one.
struct Fan {
  Heading middle;
  int count, step;

  EDGE3D_SHARED Heading operator[](int i) const { return {middle.index + (i - count / 2) * step}; }
};

constexpr int kWideFan = 25, kNarrowFan = 5;

// The factor that makes the longer of two half sides 64 steps long.
EDGE3D_SHARED float steps_per_unit(float half_u, float half_v) {
  return 64 / greater(greater(half_u, half_v), 2e-36f);
}

// A footprint's bounding rectangle at one heading.
struct Fit {
  Heading heading;
  Spot<float> centre, half_sides;  // Of the spots as turned() gives them.
  float area;

  template <class T>
  EDGE3D_SHARED Spot<T> offset(const Spot<T>& spot, float tangent) const {
    const Spot<T> moved = turned(spot, tangent);
    return {moved.u - centre.u, moved.v - centre.v};
  }
  EDGE3D_SHARED float steps() const { return steps_per_unit(half_sides.u, half_sides.v); }
};

EDGE3D_SHARED Fit fit_at(Heading heading, const Rectangle<float>& rectangle, const Box& box) {
  const Spot<float> half = rectangle.half_sides();
  const float scale = steps_per_unit(box.half_sides().x, box.half_sides().y) * heading.cosine();
  return {heading, rectangle.centre(), half, (half.u * scale) * (half.v * scale)};
}

// Searches a quarter turn, and then twice more closely. `measure` gives a fan's fits.
template <class Measure>
EDGE3D_SHARED Fit smallest_fit(const Measure& measure) {
  Fit best{}, unturned{};
  for (int step = 9; step > 0; step /= 3) {
    const Fan fan{best.heading, step == 9 ? kWideFan : kNarrowFan, step};
    const Fit* fits = measure(fan);
    if (step == 9) unturned = fits[kWideFan / 2];
    int least = 0;
    float least_area = fits[0].area;
    for (int i = 1; i < fan.count; ++i) {
      if (fits[i].area < least_area) least = i, least_area = fits[i].area;
    }
    best = fits[least];
  }
  // Turning blurs a cloud that lies on a lattice, which a near tie does not justify.
  return unturned.area <= best.area * (1 + 1.0f / 32) ? unturned : best;
}

// The present points' offsets from the rectangle's centre, summed in whole steps, which is exact in
// any order.
struct Mass {
  int64_t u = 0, v = 0, count = 0;
};

// The length of the shape goes along x, where a side also counts as longer by how far the mass lies
// off its middle, so that a square chair has one. The mass then goes towards +x +y.
EDGE3D_SHARED int quarter_turns(const Fit& fit, const Mass& mass) {
  const auto length = [&](float half_side, int64_t sum) {
    return int64_t(half_side * fit.steps()) * mass.count + 2 * greater(sum, -sum);
  };
  if (mass.count == 0) return 0;
  if (length(fit.half_sides.v, mass.v) > length(fit.half_sides.u, mass.u))
    return mass.u - mass.v < 0 ? 3 : 1;
  return mass.u + mass.v < 0 ? 2 : 0;
}

// Anticlockwise quarter turns of the offsets, back in the cloud's own units.
struct Pose {
  EDGE3D_SHARED Pose(const Fit& fit, int quarters) : swaps(quarters % 2) {
    const float scale = kSpotUnit * fit.heading.cosine();
    x_scale = (quarters + 1) % 4 < 2 ? scale : -scale;
    y_scale = quarters % 4 < 2 ? scale : -scale;
  }

  bool swaps;  // Whether x comes from v, and y from u.
  float x_scale, y_scale;
};

template <Isa>
void align_heading_cpu(const AlignHeadingProblem& problem, const Threads& threads);

void align_heading_cuda(const AlignHeadingProblem& problem, const CudaLaunch& launch);
size_t align_heading_cuda_workspace(int64_t batch, int64_t count);

}  // namespace edge3d
