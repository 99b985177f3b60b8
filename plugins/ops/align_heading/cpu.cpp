#include <algorithm>

#include "core/variant.h"
#include "cpu/cloud.h"
#include "cpu/scratch.h"
#include "ops/align_heading/align_heading.h"

namespace edge3d {
namespace {

// A cloud's spots and heights, an array each. Absent points and the last vector's filler are NaN.
struct Columns {
  EDGE3D_INLINE Spot<Floats> spots(int first) const { return {load(u + first), load(v + first)}; }

  float *u, *v, *z;
  int count;
};

Columns columns_of(const Point* points, int count, const Point centre) {
  thread_local Scratch<float> scratch;
  const size_t pitch = round_up(count, 32) + 16;
  float* memory = scratch.reserve(3 * pitch);
  const Columns cloud{memory, memory + pitch, memory + 2 * pitch, count};
  for_each_vector(points, count, [&](int first, const Xyz<Floats>& p) {
    const Spot<Floats> spots = spot_of(p, centre);
    store(cloud.u + first, spots.u), store(cloud.v + first, spots.v);
    store(cloud.z + first, (p.z - centre.z) + nan_if_absent(p));
  });
  return cloud;
}

Rectangle<float> rectangle_of(const Columns cloud, float tangent) {
  Rectangle<Floats> lanes;
  for (int first = 0; first < cloud.count; first += kLanes) {
    const Spot<Floats> spots = turned(cloud.spots(first), tangent);
    lanes.include(spots, spots);
  }
  return {{least_lane(lanes.low.u), least_lane(lanes.low.v)},
          {greatest_lane(lanes.high.u), greatest_lane(lanes.high.v)}};
}

// Also replaces each spot by its offset. No lane overflows: it takes at most 2^24 points.
Mass move_into(const Fit fit, const Columns cloud) {
  const float tangent = fit.heading.tangent(), steps = fit.steps();
  Ints u{}, v{}, count{};
  for (int first = 0; first < cloud.count; first += kLanes) {
    const Spot<Floats> offsets = fit.offset(cloud.spots(first), tangent);
    store(cloud.u + first, offsets.u), store(cloud.v + first, offsets.v);
    const Ints present = offsets.u == offsets.u;
    u += __builtin_convertvector(present ? offsets.u * steps : Floats{}, Ints);
    v += __builtin_convertvector(present ? offsets.v * steps : Floats{}, Ints);
    count -= present;
  }
  Mass mass;
  for (int lane = 0; lane < kLanes; ++lane)
    mass.u += u[lane], mass.v += v[lane], mass.count += count[lane];
  return mass;
}

void write_pose(const Columns cloud, const Pose pose, Point* __restrict aligned) {
  const float *x = pose.swaps ? cloud.v : cloud.u, *y = pose.swaps ? cloud.u : cloud.v;
  int i = 0;
#ifdef EDGE3D_AVX2  // Here the compiler would store a coordinate at a time.
  for (; i + kLanes <= cloud.count; i += kLanes) {
    const Floats xs = load(x + i) * pose.x_scale, ys = load(y + i) * pose.y_scale;
    const Floats zs = load(cloud.z + i);
    const __m256 xxyy = _mm256_shuffle_ps(xs, ys, _MM_SHUFFLE(2, 0, 2, 0));
    const __m256 yyzz = _mm256_shuffle_ps(ys, zs, _MM_SHUFFLE(3, 1, 3, 1));
    const __m256 zzxx = _mm256_shuffle_ps(zs, xs, _MM_SHUFFLE(3, 1, 2, 0));
    float* xyz = &aligned[i].x;
    _mm256_storeu2_m128(xyz + 12, xyz, _mm256_shuffle_ps(xxyy, zzxx, _MM_SHUFFLE(2, 0, 2, 0)));
    _mm256_storeu2_m128(xyz + 16, xyz + 4, _mm256_shuffle_ps(yyzz, xxyy, _MM_SHUFFLE(3, 1, 2, 0)));
    _mm256_storeu2_m128(xyz + 20, xyz + 8, _mm256_shuffle_ps(zzxx, yyzz, _MM_SHUFFLE(3, 1, 3, 1)));
  }
#endif
  for (; i < cloud.count; ++i) aligned[i] = {x[i] * pose.x_scale, y[i] * pose.y_scale, cloud.z[i]};
}

// Measures the fans of one cloud. A sample's rectangle lies within the cloud's, so a heading at
// which even the sample's is larger than the smallest so far needs no pass over the cloud.
class Measurer {
 public:
  Measurer(const Columns& cloud, const Box& box) : cloud_(cloud), box_(box) {}

  const Fit* operator()(const Fan& fan) {
    const int middle = fan.count / 2;
    if (fan.count == kWideFan) {
      fits_[middle] = fit_of(cloud_, fan[middle]);
    } else {  // The fan before found it.
      fits_[middle] = *std::ranges::find(fits_, fan.middle.index,
                                         [](const Fit& fit) { return fit.heading.index; });
    }
    if (fan.count == kWideFan && use_large_variant(cloud_.count >= 3 * kSampled))
      return measure_promising(fan);
    for (int i = 0; i < fan.count; ++i) {
      if (i != middle) fits_[i] = fit_of(cloud_, fan[i]);
    }
    return fits_;
  }

 private:
  static constexpr int kSampled = 128;

  Fit fit_of(const Columns& spots, Heading heading) const {
    return fit_at(heading, rectangle_of(spots, heading.tangent()), box_);
  }

  const Fit* measure_promising(const Fan& fan) {
    constexpr int kMiddle = kWideFan / 2;
    float u[kSampled], v[kSampled], bounds[kWideFan];
    for (int64_t i = 0; i < kSampled; ++i) {
      const int64_t row = i * cloud_.count / kSampled;
      u[i] = cloud_.u[row], v[i] = cloud_.v[row];
    }
    for (int i = 0; i < kWideFan; ++i) {
      if (i != kMiddle) fits_[i] = fit_of({u, v, nullptr, kSampled}, fan[i]);
      // A sample of absent points has no rectangle, and bounds nothing.
      bounds[i] = fits_[i].half_sides.u >= 0 ? fits_[i].area : -1;
    }
    bounds[kMiddle] = kInfinity;
    for (float least = fits_[kMiddle].area;;) {
      float* bound = std::ranges::min_element(bounds);
      if (*bound > least || *bound == kInfinity) return fits_;
      const int i = int(bound - bounds);
      fits_[i] = fit_of(cloud_, fan[i]);
      least = lesser(fits_[i].area, least), *bound = kInfinity;
    }
  }

  const Columns& cloud_;
  const Box& box_;
  Fit fits_[kWideFan];
};

void align_cloud(const Point* points, int count, int turns, Point* aligned) {
  const Box box = bounding_box(points, count);
  const Columns cloud = columns_of(points, count, box.centre());
  Measurer measure(cloud, box);
  const Fit fit = smallest_fit([&](const Fan& fan) { return measure(fan); });
  const int quarters = quarter_turns(fit, move_into(fit, cloud));
  for (int turn = 0; turn < turns; ++turn)
    write_pose(cloud, Pose(fit, quarters + 4 / turns * turn), aligned + int64_t(turn) * count);
}

}  // namespace

template <>
void align_heading_cpu<kIsa>(const AlignHeadingProblem& problem, const Threads& threads) {
  threads.for_each(problem.batch, 6.0 * problem.count, [&](int64_t item) {
    const int64_t first = item * problem.count;
    align_cloud(problem.points + first, problem.count, problem.turns,
                problem.aligned + first * problem.turns);
  });
}

}  // namespace edge3d
