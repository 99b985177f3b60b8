#include "core/variant.h"
#include "cpu/point_tree.h"
#include "ops/fps/fps.h"

namespace edge3d {
namespace {

// Below these, building a tree costs more than it saves.
constexpr int kMinPointsForTree = 256 * kLanes;
constexpr int kMinSamplesForTree = 8 * kLanes;

constexpr int kGroup = 64;  // Points whose greatest gaps are kept together.

EDGE3D_INLINE Ints shrink_gaps(const PointView& points, int32_t* gaps, int first, const Point& taken) {
  const Ints shrunk = lesser(load(gaps + first), (Ints)squared_distance(points.vector(first), taken));
  store(gaps + first, shrunk);
  return shrunk;
}

void start_gaps(const PointView& points, int end, int32_t* gaps) {
  for (int i = 0; i < end; i += kLanes) {
    store(gaps + i, load(points.ids + i) == PointColumns::kFiller ? splat(kSpentGap) : splat(kInfinityBits));
  }
}

// The first group with a lane of this value, without a branch that would be mispredicted.
int first_group_with(const Ints* greatest, int groups, int32_t value) {
  for (int start = 0;; start += 32) {
    Word found = 0;
    for (int g = lesser(groups - start, 32) - 1; g >= 0; --g) {
      found = 2 * found + (to_bits(greatest[start + g] == value) != 0);
    }
    if (found) return start + std::countr_zero(found);
  }
}

void sample_by_brute_force(PointColumns& cloud, int count, int samples, int32_t* order) {
  thread_local Scratch<int32_t> gap_scratch;
  thread_local Scratch<Ints> greatest_scratch;
  const int groups = ceil_div(count, kGroup), end = groups * kGroup;
  for (int i = round_up(count, kLanes); i < end; i += kLanes) cloud.fill_vector(i);
  int32_t* gaps = gap_scratch.reserve(end);
  Ints* greatest = greatest_scratch.reserve(groups);
  start_gaps(cloud, end, gaps);
  const PointView points = cloud;

  for (int sample = 0, choice = 0; sample < samples; ++sample) {
    order[sample] = points.ids[choice];
    const Point taken = points.point(choice);
    gaps[choice] = kSpentGap;
    Ints overall = splat(kSpentGap);
    for (int group = 0; group < groups; ++group) {
      Ints most = shrink_gaps(points, gaps, group * kGroup, taken);
      EDGE3D_UNROLL
      for (int i = kLanes; i < kGroup; i += kLanes) most = greater(most, shrink_gaps(points, gaps, group * kGroup + i, taken));
      greatest[group] = most;
      overall = greater(overall, most);
    }
    const int32_t widest = greatest_lane(overall);
    const int first = first_group_with(greatest, groups, widest) * kGroup;
    uint64_t found = 0;
    EDGE3D_UNROLL
    for (int i = 0; i < kGroup; i += kLanes) found |= uint64_t{to_bits(load(gaps + first + i) == widest)} << i;
    choice = first + std::countr_zero(found);
  }
}

// Every node knows its widest gap. A sample cannot shrink any gap in a node whose box is farther
// away than that, so most of the tree is passed over.
class TreeSampler {
 public:
  explicit TreeSampler(const PointTree& tree) : tree_(tree), points_(tree.points()) {
    thread_local Scratch<int32_t> gap_scratch;
    thread_local Scratch<Widest> widest_scratch;
    const int end = tree.leaves().back().end();
    gaps_ = gap_scratch.reserve(end);
    start_gaps(points_, end, gaps_);
    widest_ = widest_scratch.reserve(tree.family_count());
    for (int i = 0; i < tree.family_count(); ++i) {
      std::fill_n(widest_[i].gaps, kFanOut, kUnvisited);
      std::fill_n(widest_[i].ids, kFanOut, PointColumns::kFiller);
    }
  }

  // Takes a point, and returns the index of the next.
  int take(const Point& p, int id) {
    taken_ = p, taken_id_ = id;
    return update_family(tree_.top_level(), 0).id;
  }

 private:
  static constexpr int kFanOut = PointTree::kFanOut;
  // Above every distance but NaN, so the first sample visits exactly the children that exist.
  static constexpr int32_t kUnvisited = kInfinityBits + 1;

  struct Widest {
    int32_t gaps[kFanOut], ids[kFanOut];
  };

  struct Choice {
    int32_t gap, id;
  };

  EDGE3D_INLINE static Choice choose(Ints greatest, const int32_t* gaps, const int32_t* ids, int count) {
    const int32_t gap = greatest_lane(greatest);
    Ints lowest = splat(PointColumns::kFiller);
    for (int i = 0; i < count; i += kLanes) lowest = lesser(lowest, load(gaps + i) == gap ? load(ids + i) : lowest);
    return {gap, least_lane(lowest)};
  }

  Choice update_family(int level, int index) {
    Widest& widest = widest_[tree_.family_number(level, index)];
    Word reached = 0;
    for (int c = 0; c < kFanOut; c += kLanes) {
      const Ints near = tree_.family(level, index).distances(c, taken_) < load(widest.gaps + c);
      reached |= to_bits(near | (load(widest.ids + c) == taken_id_)) << c;
    }
    for (; reached; reached &= reached - 1) {
      const int c = std::countr_zero(reached), child = index * kFanOut + c;
      const Choice choice = level ? update_family(level - 1, child) : update_leaf(tree_.leaves()[child]);
      widest.gaps[c] = choice.gap, widest.ids[c] = choice.id;
    }
    Ints greatest = splat(kSpentGap);
    for (int c = 0; c < kFanOut; c += kLanes) {
      const Ints gaps = load(widest.gaps + c);
      greatest = greater(greatest, gaps == kUnvisited ? greatest : gaps);
    }
    return choose(greatest, widest.gaps, widest.ids, kFanOut);
  }

  EDGE3D_INLINE Choice update_leaf(const PointTree::Leaf leaf) {
    const PointView points = points_;
    const Point taken = taken_;
    const int32_t taken_id = taken_id_;
    int32_t* gaps = gaps_;
    Ints greatest = splat(kSpentGap);
    for (int i = leaf.begin; i < leaf.end(); i += kLanes) {
      // A comparison that holds is -1 in that lane, which is kSpentGap.
      const Ints spent = load(points.ids + i) == taken_id;
      const Ints shrunk = lesser(load(gaps + i), (Ints)squared_distance(points.vector(i), taken)) | spent;
      store(gaps + i, shrunk);
      greatest = greater(greatest, shrunk);
    }
    return choose(greatest, gaps + leaf.begin, points.ids + leaf.begin, leaf.count);
  }

  const PointTree& tree_;
  const PointView points_;
  int32_t* gaps_;
  Widest* widest_;
  Point taken_;
  int32_t taken_id_;
};

void find_order(const Point* points, PointColumns& cloud, int count, int samples, int32_t* order) {
  if (!use_large_variant(count >= kMinPointsForTree && samples >= kMinSamplesForTree)) {
    return sample_by_brute_force(cloud, count, samples, order);
  }
  thread_local PointTree tree;
  order[0] = cloud.ids[0];
  tree.build(cloud, count);
  TreeSampler sampler(tree);
  for (int i = 1; i < samples; ++i) order[i] = sampler.take(points[order[i - 1]], order[i - 1]);
}

void sample_cloud(const FpsProblem& problem, int64_t item) {
  thread_local PointColumns cloud;
  thread_local Scratch<int32_t> order_scratch;
  const Point* points = problem.points + item * problem.count;
  const int present = cloud.assign(points, problem.count, kGroup), taken = lesser(present, problem.samples);
  const bool keeps_all = problem.kept && taken == present;
  int32_t* order = keeps_all ? cloud.ids : order_scratch.reserve(taken);
  if (taken && !keeps_all) find_order(points, cloud, present, taken, order);

  if (!problem.kept) {
    for (int slot = 0; slot < problem.samples; ++slot) problem.write_sample(item, slot, order, taken);
    return;
  }
  if (!keeps_all) std::sort(order, order + taken);
  Point* kept = problem.kept + item * problem.samples;
  for (int slot = 0; slot < taken; ++slot) kept[slot] = points[order[slot]];
  std::fill(kept + taken, kept + problem.samples, Point{kNaN, kNaN, kNaN});
}

}  // namespace

template <>
void fps_cpu<kIsa>(const FpsProblem& problem, const Threads& threads) {
  const bool only_copies = problem.kept && problem.count <= problem.samples;
  const double nanoseconds = problem.count * (only_copies ? 2 : 0.1 * problem.samples);
  threads.for_each(problem.batch, nanoseconds, [&](int64_t item) { sample_cloud(problem, item); });
}

}  // namespace edge3d
