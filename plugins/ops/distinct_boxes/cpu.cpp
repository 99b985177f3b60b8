#include <algorithm>

#include "cpu/scratch.h"
#include "cpu/simd.h"
#include "ops/distinct_boxes/distinct_boxes.h"

namespace edge3d {
namespace {

struct Candidates {
  UprightBox<Floats> boxes;
  Floats scores;  // Zero once taken or discarded.

  void set(int lane, const UprightBox<float>& box, float score) {
    boxes.centre.x[lane] = box.centre.x, boxes.half.x[lane] = box.half.x;
    boxes.centre.y[lane] = box.centre.y, boxes.half.y[lane] = box.half.y;
    boxes.centre.z[lane] = box.centre.z, boxes.half.z[lane] = box.half.z;
    boxes.cos[lane] = box.cos, boxes.sin[lane] = box.sin, scores[lane] = score;
  }
};

void choose(const DistinctBoxesProblem& problem, int64_t item) {
  thread_local Scratch<Candidates> scratch;
  const int vectors = ceil_div(problem.count, kLanes);
  Candidates* candidates = scratch.reserve(vectors);
  candidates[vectors - 1] = Candidates();
  const int64_t first_row = item * problem.count;
  for (int i = 0; i < problem.count; ++i) {
    candidates[i / kLanes].set(i % kLanes, problem.boxes.at(first_row + i, problem.margin),
                               problem.score(first_row + i));
  }

  int64_t* indices = problem.indices + item * problem.k;
  float* scores = problem.kept_scores + item * problem.k;
  std::fill_n(indices, problem.k, 0);
  std::fill_n(scores, problem.k, 0.0f);
  for (int slot = 0; slot < problem.k; ++slot) {
    Floats highest{};
    for (int v = 0; v < vectors; ++v) highest = greater(highest, candidates[v].scores);
    const float best = greatest_lane(highest);
    if (best == 0) return;
    int vector = 0;
    while (!to_bits(candidates[vector].scores == best)) ++vector;
    const int lane = __builtin_ctz(to_bits(candidates[vector].scores == best));
    indices[slot] = vector * kLanes + lane, scores[slot] = best;

    candidates[vector].scores[lane] = 0;
    const UprightBox<float> taken = problem.boxes.at(first_row + indices[slot], problem.margin);
    for (Candidates& others : std::span(candidates, vectors)) {
      others.scores = are_duplicates(taken, others.boxes) ? Floats{} : others.scores;
    }
  }
}

}  // namespace

template <>
void distinct_boxes_cpu<kIsa>(const DistinctBoxesProblem& problem, const Threads& threads) {
  threads.for_each(problem.batch, double(problem.count) * problem.k,
                   [&](int64_t item) { choose(problem, item); });
}

}  // namespace edge3d
