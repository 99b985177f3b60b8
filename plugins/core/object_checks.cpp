#include "core/object_checks.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "core/error.h"
#include "cpu/scratch.h"

namespace edge3d {
namespace {

constexpr size_t kSamples = 16;
constexpr float kCellsAcross = 32;

using Cloud = std::span<const Point>;

float largest_part(float x, float y, float z) {
  return std::max({std::abs(x), std::abs(y), std::abs(z)});
}

class Outline {
 public:
  // Of every `stride`th point.
  Outline(Cloud cloud, size_t stride) {
    for (size_t i = 0; i < cloud.size(); i += stride) {
      if (is_present(cloud[i])) box_.include({cloud[i], cloud[i]});
    }
  }

  bool is_empty() const { return box_.low.x > box_.high.x; }

  float side() const {
    const Point half = box_.half_sides();
    return 2 * largest_part(half.x, half.y, half.z);
  }

  // Whether float32 tells a cell from the next, that far from the origin.
  bool resolves(float grid_side) const {
    // To the box's nearest point, which no stray can put farther away.
    const auto gap = [](float low, float high) { return clamped(0.0f, low, high); };
    const auto [low, high] = box_;
    const float distance = largest_part(gap(low.x, high.x), gap(low.y, high.y), gap(low.z, high.z));
    const float step = std::nextafter(distance, kInfinity) - distance;
    return step * kCellsAcross <= (grid_side > 0 ? grid_side : side());
  }

 private:
  Box box_;
};

// The distance from the cloud's middle that half of its points are beyond. Strays do not move it.
float median_reach(Cloud cloud) {
  thread_local Scratch<float> scratch;
  float* values = scratch.reserve(cloud.size());
  const auto median = [&](const auto& value_of) {
    float* end = values;
    for (const Point& p : cloud) {
      if (is_present(p)) *end++ = value_of(p);
    }
    float* middle = values + (end - values - 1) / 2;
    std::nth_element(values, middle, end);
    return *middle;
  };
  const Point middle{median([](const Point& p) { return p.x; }),
                     median([](const Point& p) { return p.y; }),
                     median([](const Point& p) { return p.z; })};
  return median(
      [&](const Point& p) { return largest_part(p.x - middle.x, p.y - middle.y, p.z - middle.z); });
}

void check_object(Cloud cloud, int64_t index, float grid_side) {
  const auto fits = [&](const Outline& outline) {
    return grid_side == 0 || outline.side() <= grid_side;
  };
  // A few points show that a usual frame is sound.
  const Outline sample(cloud, ceil_div(cloud.size(), kSamples));
  if (!sample.is_empty() && fits(sample) && sample.resolves(grid_side)) return;

  const Outline whole(cloud, 1);
  require(!whole.is_empty(), "cloud ", index, " has no finite point. Leave it out of the batch.");
  if (!fits(whole)) {
    const float reach = median_reach(cloud);
    require(
        reach <= grid_side, "cloud ", index,
        " mostly misses the model's grid: half of its points are over ",
        int64_t(lesser(reach, 1e18f)),
        " m from its middle. Give one object, in metres: is it in millimetres, or a whole scene?");
  }
  require(whole.side() == 0 || whole.resolves(grid_side), "cloud ", index,
          " is so far from the origin that float32 has rounded its shape away. If it is in map "
          "coordinates, keep them as float64, or subtract an origin before you cast them.");
}

}  // namespace

void check_objects(const Point* clouds, int64_t batch, int64_t count, float grid_side) {
  for (int64_t i = 0; i < batch; ++i)
    check_object({clouds + i * count, size_t(count)}, i, grid_side);
}

}  // namespace edge3d
