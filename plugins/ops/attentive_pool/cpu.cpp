#include <algorithm>

#include "cpu/scratch.h"
#include "ops/attentive_pool/attentive_pool.h"
#include "ops/edge_conv/products.h"

namespace edge3d {
namespace {

static_assert(kMaxAttended <= kChunk);

// e^x for x <= 0, to about two rounding errors: 2^n e^r, with r within half of ln 2.
EDGE3D_INLINE Floats exp_below_zero(Floats x) {
  constexpr float kRounder = 0x1.8p23f;  // Adding it leaves a whole number in the lowest bits.
  x = greater(splat(-87.0f), x);
  const Floats shifted = multiply_add(x, splat(1.44269504f), splat(kRounder)),
               n = shifted - kRounder;
  const Floats r = multiply_add(n, splat(2.12194440e-4f), multiply_add(n, splat(-0.693359375f), x));
  Floats series = splat(1.0f / 720);
  for (const float term : {1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1.0f, 1.0f})
    series = multiply_add(series, r, splat(term));
  return series * (Floats)(((Words)shifted + 127) << 23);
}

void write_values(const AttentivePoolProblem& problem, int64_t row, float* values) {
  const float *centre = problem.centre(row), *cloud = problem.cloud(row), *along = problem.along;
  const float slope = problem.slope;
  for (int n = 0; n < problem.k; ++n, values += kPitch) {
    const float* neighbour = cloud + problem.neighbour_offset(row, n);
    const float length = problem.lengths[row * problem.k + n];
    for_each_channel(problem.channels, [=]<class T>(int c, T) {
      const T edge = load_as<T>(neighbour + c) + load_as<T>(centre + c);
      store(values + c, activated(edge + length * load_as<T>(along + c), slope));
    });
  }
}

void pool(const AttentivePoolProblem& problem, int64_t row, const float* values,
          const float* scores) {
  const int end = problem.k * kPitch;
  for (int c = 0; c < problem.channels; c += kLanes) {
    Floats most = load(scores + c), total{}, sum{};
    for (int at = c + kPitch; at < end; at += kPitch) most = greater(most, load(scores + at));
    for (int at = c; at < end; at += kPitch) {
      const Floats weight = exp_below_zero(load(scores + at) - most);
      total += weight, sum = multiply_add(weight, load(values + at), sum);
    }
    sum /= total;
    float* output = problem.output + row * problem.channels + c;
    if (c + kLanes <= problem.channels) {
      store(output, sum);
    } else {
      std::memcpy(output, &sum, (problem.channels - c) * sizeof(float));
    }
  }
}

void pool_rows(const AttentivePoolProblem& problem, int64_t first, int64_t end) {
  thread_local Scratch<float> scratch;
  float *const values = scratch.reserve(2 * kChunk * kPitch), *const scores =
                                                                  values + kChunk * kPitch;
  for (int edge = 0; edge < kChunk; ++edge)
    std::fill_n(values + edge * kPitch, round_up(problem.channels, kLanes), 0.0f);
  const int step = problem.k * kPitch;
  while (first < end) {
    const int rows = int(lesser<int64_t>(kChunk / problem.k, end - first));
    for (int i = 0; i < rows; ++i) write_values(problem, first + i, values + i * step);
    multiply(problem.layer, problem.slope, false, values, rows * problem.k, scores);
    for (int i = 0; i < rows; ++i) pool(problem, first + i, values + i * step, scores + i * step);
    first += rows;
  }
}

}  // namespace

template <>
void attentive_pool_cpu<kIsa>(const AttentivePoolProblem& problem, const Threads& threads) {
  const double each_edge = problem.channels * (0.5 + 0.015 * problem.channels);
  threads.for_each(
      ceil_div(problem.rows(), kChunk), each_edge * problem.k * kChunk, [&](int64_t group) {
        pool_rows(problem, group * kChunk, lesser((group + 1) * kChunk, problem.rows()));
      });
}

}  // namespace edge3d
