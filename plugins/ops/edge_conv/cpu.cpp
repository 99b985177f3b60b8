#include <algorithm>

#include "cpu/scratch.h"
#include "ops/edge_conv/products.h"

namespace edge3d {
namespace {

// Some consecutive edges of one centre, from `first` to `end`. Repeats leave only `count` of them.
struct EdgeRun {
  int64_t row;
  int first, end, count;
};

// Writes up to `room` edges, passing over a neighbour that repeats the one before.
EdgeRun write_edges(const EdgeConvProblem& problem, int64_t row, int first, int total, int room,
                    float* values) {
  const float *centre = problem.centre(row), *cloud = problem.cloud(row), slope = problem.slope;
  const float* before = nullptr;
  EdgeRun run{row, first, first, 0};
  for (; run.end < total; ++run.end) {
    const float* neighbour = cloud + problem.neighbour_offset(row, run.end);
    if (before && problem.are_alike(neighbour, before)) continue;
    if (run.count == room) break;
    for_each_channel(problem.channels, [=]<class T>(int c, T) {
      store(values + c, activated(load_as<T>(neighbour + c) + load_as<T>(centre + c), slope));
    });
    before = neighbour, values += kPitch, ++run.count;
  }
  return run;
}

// The activation never falls, so it can wait until after the maximum.
void pool_edges(const EdgeConvProblem& problem, const EdgeRun& run, const float* values) {
  float* output = problem.output + run.row * problem.out_channels;
  for_each_channel(problem.out_channels, [=, slope = problem.last_slope]<class T>(int c, T) {
    T most = load_as<T>(values + c);
    for (int n = 1; n < run.count; ++n) most = greater(most, load_as<T>(values + n * kPitch + c));
    most = activated(most, slope);
    store(output + c, run.first ? greater(most, load_as<T>(output + c)) : most);
  });
}

void convolve_rows(const EdgeConvProblem& problem, int64_t row, int64_t end) {
  thread_local Scratch<float> scratch;
  float* const buffer = scratch.reserve(2 * kChunk * kPitch);
  for (int done = 0; row < end;) {
    float *values = buffer, *next = buffer + kChunk * kPitch;
    EdgeRun runs[kChunk];
    int run_count = 0, edges = 0;
    while (edges < kChunk && row < end) {
      const int total = problem.distinct(row);
      const EdgeRun run = runs[run_count++] =
          write_edges(problem, row, done, total, kChunk - edges, values + edges * kPitch);
      edges += run.count;
      if ((done = run.end) == total) done = 0, ++row;
    }
    std::fill(values + edges * kPitch, values + round_up(edges, kRows) * kPitch, 0.0f);
    for (int i = 0; i < problem.layer_count; ++i, std::swap(values, next)) {
      multiply(problem.layers[i], problem.slope, i + 1 < problem.layer_count, values, edges, next);
    }
    for (int i = 0; i < run_count; values += runs[i++].count * kPitch)
      pool_edges(problem, runs[i], values);
  }
}

const int* neighbour_offsets(const Edges edges, int64_t row) {
  thread_local Scratch<int> scratch;
  int* offsets = scratch.reserve(edges.k);
  for (int n = 0; n < edges.k; ++n) offsets[n] = edges.neighbour_offset(row, n);
  return offsets;
}

// With no layer, the centre's term can wait until after the maximum too.
void pool_neighbours(const EdgeConvProblem& problem, int64_t row) {
  const int count = problem.distinct(row), *offsets = neighbour_offsets(problem, row);
  const float *centre = problem.centre(row), *cloud = problem.cloud(row),
              slope = problem.last_slope;
  float* output = problem.output + row * problem.channels;
  for_each_channel(problem.channels, [=]<class T>(int c, T) {
    T most = load_as<T>(cloud + offsets[0] + c);
    for (int n = 1; n < count; ++n) most = greater(most, load_as<T>(cloud + offsets[n] + c));
    store(output + c, activated(most + load_as<T>(centre + c), slope));
  });
}

void pack_row(const PackEdgesProblem& problem, int64_t row) {
  const int channels = problem.channels, words = words_for(channels), k = problem.k;
  const int* offsets = neighbour_offsets(problem, row);
  const float *centre = problem.centre(row), *cloud = problem.cloud(row);
  Word* bits = problem.bits + row * k * words;
  int first = 0;
  for (; first + kWordBits <= channels; first += kWordBits, ++bits) {
    Floats levels[kWordBits / kLanes];
    for (int c = 0; c < kWordBits; c += kLanes) levels[c / kLanes] = -load(centre + first + c);
    for (int n = 0; n < k; ++n) {
      const float* neighbour = cloud + offsets[n] + first;
      bits[n * words] = to_word([&](int c) { return load(neighbour + c) >= levels[c / kLanes]; });
    }
  }
  for (int n = 0; first < channels && n < k; ++n) {
    Word word = 0;
    for (int c = first; c < channels; ++c)
      word |= Word{cloud[offsets[n] + c] >= -centre[c]} << (c - first);
    bits[n * words] = word;
  }
}

}  // namespace

template <>
void edge_conv_cpu<kIsa>(const EdgeConvProblem& problem, const Threads& threads) {
  if (problem.layer_count == 0) {
    return threads.for_each(problem.rows(), 0.05 * problem.k * problem.channels,
                            [&](int64_t row) { pool_neighbours(problem, row); });
  }
  double products = 0;
  for (int i = 0; i < problem.layer_count; ++i)
    products += problem.layers[i].channels * problem.layers[i].out_channels;
  // Enough centres to fill several chunks, and so few that threads can share a small layer.
  const int centres = clamped(8 * kChunk / problem.k, 1, kChunk);
  threads.for_each(ceil_div(problem.rows(), centres), 0.015 * products * problem.k * centres,
                   [&](int64_t group) {
                     convolve_rows(problem, group * centres,
                                   lesser((group + 1) * centres, problem.rows()));
                   });
}

template <>
void pack_edges_cpu<kIsa>(const PackEdgesProblem& problem, const Threads& threads) {
  threads.for_each(problem.rows(), 0.08 * problem.k * problem.channels,
                   [&](int64_t row) { pack_row(problem, row); });
}

}  // namespace edge3d
