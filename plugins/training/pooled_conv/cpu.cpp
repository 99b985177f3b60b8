#include <algorithm>

#include "cpu/scratch.h"
#include "training/activation.h"
#include "training/pooled_conv/pooled_conv.h"

namespace edge3d {
namespace {

// Pools that share each load of the weights. Their pixels stay in the first-level cache.
constexpr int kPools = 12;

struct Winner {
  int offset;  // Of its window in the item's input.
  float gradient;
};

// One stretch of a run, for some winners of one output channel.
template <int Vectors>
EDGE3D_INLINE void pass_stretch(const Winner* winners, int count, const float* activations,
                                float* gradients, const float* weights, float* weight_gradients) {
  Floats weight[Vectors], sum[Vectors];
  EDGE3D_UNROLL
  for (int v = 0; v < Vectors; ++v)
    weight[v] = load(weights + v * kLanes), sum[v] = load(weight_gradients + v * kLanes);
  for (int i = 0; i < count; ++i) {
    const Floats gradient = splat(winners[i].gradient);
    const int64_t offset = winners[i].offset;
    EDGE3D_UNROLL
    for (int v = 0; v < Vectors; ++v)
      sum[v] = multiply_add(gradient, load(activations + offset + v * kLanes), sum[v]);
    add_scaled<Vectors>(gradients + offset, gradient, [&](int v) { return weight[v]; });
  }
  EDGE3D_UNROLL
  for (int v = 0; v < Vectors; ++v) store(weight_gradients + v * kLanes, sum[v]);
}

void pass_pools(const PooledConvGradientProblem problem, const Winner* winners, int count,
                const float* activations, float* gradients, float* weight_gradients) {
  const int length = problem.run_length();
  for (int run = 0; run < problem.runs; ++run) {
    const int start = problem.run_starts[run] * problem.channels;
    for (int c = 0; c < problem.out_channels; ++c) {
      const int64_t row = (int64_t(c) * problem.runs + run) * length;
      for_each_stretch<6, 2>(length, [&]<int Vectors>(int at) {
        pass_stretch<Vectors>(winners + c * kPools, count, activations + start + at,
                              gradients + start + at, problem.weights + row + at,
                              weight_gradients + row + at);
      });
    }
  }
}

void pass_item(const PooledConvGradientProblem problem, int64_t item, float* weight_gradients) {
  thread_local Scratch<float> activation_scratch;
  thread_local Scratch<Winner> winner_scratch;
  const int size = problem.pixels * problem.channels;
  const float* input = problem.input + item * size;
  float *activations = activation_scratch.reserve(size),
        *gradients = problem.input_gradient + item * size;
  Winner* winners = winner_scratch.reserve(problem.out_channels * kPools);
  for (int i = 0; i < size; i += kLanes) {
    store(activations + i, activate(problem.activation, load(input + i)));
    store(gradients + i, Floats{});
  }

  const int starts = problem.pixels - problem.window_pixels() + 1;
  for (int first = 0; first < problem.pools; first += kPools) {
    const int count = lesser(kPools, problem.pools - first);
    int64_t at = (item * problem.pools + first) * problem.out_channels;
    for (int i = 0; i < count; ++i) {
      // Neighbouring windows overlap, and an update of one would wait for the other's.
      const int turn = i % 2 * ceil_div(count, 2) + i / 2;
      for (int c = 0; c < problem.out_channels; ++c, ++at) {
        const int64_t start =
            problem.window_starts[safe_index(problem.winners[at], problem.windows)];
        winners[c * kPools + turn] = {safe_index(start, starts) * problem.channels,
                                      problem.output_gradient[at]};
      }
    }
    pass_pools(problem, winners, count, activations, gradients, weight_gradients);
  }

  for (int i = 0; i < size; i += kLanes)
    store(gradients + i, pass_back(problem.activation, load(input + i), load(gradients + i)));
}

}  // namespace

template <>
void pooled_conv_gradient_cpu<kIsa>(const PooledConvGradientProblem& problem,
                                    const Threads& threads) {
  const int64_t size = int64_t(problem.out_channels) * problem.runs * problem.run_length();
  threads.for_each(problem.parts, Threads::kTaskNanoseconds, [&](int64_t part) {
    float* weight_gradients = problem.weight_gradients + part * size;
    std::fill_n(weight_gradients, size, 0.0f);
    const Share share(part, problem.parts, problem.batch);
    for (int item = share.begin; item < share.end; ++item)
      pass_item(problem, item, weight_gradients);
  });
}

}  // namespace edge3d
