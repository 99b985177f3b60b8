#include "cpu/cloud.h"
#include "ops/normalize/normalize.h"

namespace edge3d {
namespace {

void normalize_cloud(const Point* points, int count, Point* output) {
  const Centring centring(bounding_box(points, count));
  Floats largest{};
  for_each_vector(points, count, [&](int, const Xyz<Floats>& p) {
    largest = greater(centring.squared_length(p) + nan_if_absent(p), largest);
  });
  const float radius = radius_from(greatest_lane(largest));

  // Whole runs of present points are divided as plain floats, against a repeating centre.
  Point centres[kLanes];
  for (Point& copy : centres) copy = centring.centre;
  for_each_vector(points, count, [&](int first, const Xyz<Floats>& p) {
    if (to_bits(is_present(p)) == low_bits(kLanes)) {
      for (int i = 0; i < 3 * kLanes; i += kLanes) {
        store(&output[first].x + i,
              (load(&points[first].x + i) - load(&centres[0].x + i)) * centring.scale / radius);
      }
      return;
    }
    for (int i = first; i < lesser(first + kLanes, count); ++i)
      output[i] = centring.normalized(points[i], radius);
  });
}

}  // namespace

template <>
void normalize_cpu<kIsa>(const NormalizeProblem& problem, const Threads& threads) {
  threads.for_each(problem.batch, 2.0 * problem.count, [&](int64_t item) {
    const int64_t first = item * problem.count;
    normalize_cloud(problem.points + first, problem.count, problem.normalized + first);
  });
}

}  // namespace edge3d
