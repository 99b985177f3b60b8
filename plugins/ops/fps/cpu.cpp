#include "core/variant.h"
#include "cpu/point_tree.h"
#include "ops/fps/fps.h"

namespace edge3d {
namespace {

// Below these, building a tree costs more than it saves.
constexpr int kMinPointsForTree = 80 * kLanes;
constexpr int kMinSamplesForTree = 8 * kLanes;

constexpr int kGroup = PointTree::kLeafSize;  // Points whose greatest gaps are kept together.

EDGE3D_INLINE Ints shrink_gaps(const PointView& points, int32_t* gaps, int first,
                               const Point& taken) {
  const Ints shrunk =
      lesser(load(gaps + first), (Ints)squared_distance(points.vector(first), taken));
  store(gaps + first, shrunk);
  return shrunk;
}

void start_gaps(const PointView& points, int end, int32_t* gaps) {
  for (int i = 0; i < end; i += kLanes) {
    store(gaps + i,
          load(points.ids + i) == PointColumns::kFiller ? splat(kSpentGap) : splat(kInfinityBits));
  }
}

EDGE3D_INLINE uint64_t matches_in_group(const int32_t* gaps, int32_t gap) {
  return to_two_words([&](int i) { return load(gaps + i) == gap; });
}

void sample_by_brute_force(PointColumns& cloud, int count, int samples, int32_t* order) {
  thread_local Scratch<int32_t> gap_scratch;
  const int end = round_up(count, kGroup);
  for (int i = round_up(count, kLanes); i < end; i += kLanes) cloud.fill_vector(i);
  int32_t* gaps = gap_scratch.reserve(end);
  start_gaps(cloud, end, gaps);
  const PointView points = cloud;

  for (int sample = 0, choice = 0; sample < samples; ++sample) {
    order[sample] = points.ids[choice];
    const Point taken = points.point(choice);
    gaps[choice] = kSpentGap;
    // Each lane's greatest gap, and the first group that has it.
    Ints overall = splat(kSpentGap), groups{};
    for (int group = 0; group < end; group += kGroup) {
      Ints most = shrink_gaps(points, gaps, group, taken);
      EDGE3D_UNROLL
      for (int i = kLanes; i < kGroup; i += kLanes)
        most = greater(most, shrink_gaps(points, gaps, group + i, taken));
      groups = most > overall ? splat(group) : groups;
      overall = greater(overall, most);
    }
    const int32_t widest = greatest_lane(overall);
    const int first = least_lane(overall == widest ? groups : splat(end));
    choice = first + std::countr_zero(matches_in_group(gaps + first, widest));
  }
}

// Every node knows its widest gap. A sample cannot shrink any gap in a node whose box is that
// far away, so most of the tree is passed over.
class TreeSampler {
 public:
  explicit TreeSampler(const PointTree& tree) : tree_(tree), points_(tree.points()) {
    thread_local Scratch<int32_t> gap_scratch;
    thread_local Scratch<Widest> widest_scratch;
    const int end = tree.leaves().back().end();
    gaps_ = gap_scratch.reserve(end + PointTree::kLeafSize);
    start_gaps(points_, end, gaps_);
    widest_ = widest_scratch.reserve(tree.family_count());
    for (int level = 0; level <= tree.top_level(); ++level) {
      for (int index = 0; index < tree.family_count(level); ++index) start_family(level, index);
    }
  }

  void sample(int samples, int32_t* order) {
    for (int32_t i = 0, gap = kInfinityBits; i < samples; ++i) {
      if (gap == 0) return take_duplicates(samples - i, order + i);
      const int place = find_in_family(tree_.top_level(), 0, gap);
      order[i] = points_.ids[place];
      gaps_[place] = kSpentGap;
      gap = update_family(tree_.top_level(), 0, points_.point(place));
    }
  }

 private:
  static constexpr int kFanOut = PointTree::kFanOut;

  // Of each child in a family. Where its widest gap lies is found only once that is needed.
  struct alignas(64) Widest {
    int32_t gaps[kFanOut];
    int32_t places[kFanOut];
    Word known_places;
  };

  // Every point left lies on one already taken, so they come in order of index.
  void take_duplicates(int samples, int32_t* order) const {
    thread_local std::vector<Word> is_left;
    is_left.clear();
    for (int place = 0; place < tree_.leaves().back().end(); ++place) {
      if (gaps_[place] == kSpentGap) continue;
      const size_t id = points_.ids[place];
      if (id / kWordBits >= is_left.size()) is_left.resize(id / kWordBits + 1);
      is_left[id / kWordBits] |= Word{1} << id % kWordBits;
    }
    for (int word = 0; samples > 0; ++word) {
      for (Word bits = is_left[word]; bits && samples > 0; bits &= bits - 1, --samples)
        *order++ = word * kWordBits + std::countr_zero(bits);
    }
  }

  void start_family(int level, int index) {
    Widest& widest = widest_[tree_.family_number(level, index)];
    widest.known_places = 0;
    for (int c = 0; c < kFanOut; c += kLanes) {
      const Ints exists = tree_.family(level, index).distances(c, Point{}) <= kInfinityBits;
      store(widest.gaps + c, exists ? splat(kInfinityBits) : splat(kSpentGap));
    }
  }

  // The point with this gap, the family's widest, that has the lowest index.
  int find_in_family(int level, int index, int32_t gap) {
    Widest& widest = widest_[tree_.family_number(level, index)];
    Word tied = to_word([&](int c) { return load(widest.gaps + c) == gap; });
    int best = -1;
    do {
      const int c = std::countr_zero(tied), child = index * kFanOut + c;
      int place = widest.places[c];
      if (!(widest.known_places >> c & 1)) {
        place = level ? find_in_family(level - 1, child, gap)
                      : find_in_leaf(tree_.leaves()[child], gap);
        widest.places[c] = place;
        widest.known_places |= Word{1} << c;
      }
      if (best < 0 || points_.ids[place] < points_.ids[best]) best = place;
    } while (tied &= tied - 1);
    return best;
  }

  EDGE3D_INLINE int find_in_leaf(const PointTree::Leaf leaf, int32_t gap) const {
    uint64_t tied =
        matches_in_group(gaps_ + leaf.begin, gap) & ~uint64_t{0} >> (kGroup - leaf.count);
    int best = leaf.begin + std::countr_zero(tied);
    while (tied &= tied - 1) {
      const int place = leaf.begin + std::countr_zero(tied);
      if (points_.ids[place] < points_.ids[best]) best = place;
    }
    return best;
  }

  // Returns the family's widest gap.
  int32_t update_family(int level, int index, const Point taken) {
    Widest& widest = widest_[tree_.family_number(level, index)];
    const PointTree::Family& family = tree_.family(level, index);
    Ints greatest = splat(kSpentGap);
    const Word passed_over = to_word([&](int c) __attribute__((always_inline)) {
      const Ints gaps = load(widest.gaps + c), is_far = family.distances(c, taken) >= gaps;
      greatest = greater(greatest, gaps | ~is_far);
      return is_far;
    });
    widest.known_places &= passed_over;
    int32_t result = greatest_lane(greatest);
    if (level == 0 && outgrows_cache_) prefetch_leaves(index, ~passed_over);
    for (Word reached = ~passed_over; reached; reached &= reached - 1) {
      const int c = std::countr_zero(reached), child = index * kFanOut + c;
      const int32_t gap = level ? update_family(level - 1, child, taken)
                                : update_leaf(tree_.leaves()[child], taken);
      widest.gaps[c] = gap;
      result = greater(result, gap);
    }
    return result;
  }

  // So that the leaves of a family arrive together, and not one after another.
  void prefetch_leaves(int family, Word children) const {
    for (; children; children &= children - 1) {
      const PointTree::Leaf leaf = tree_.leaves()[family * kFanOut + std::countr_zero(children)];
      for (int i = leaf.begin; i < leaf.end(); i += 16) {
        __builtin_prefetch(points_.x + i), __builtin_prefetch(points_.y + i);
        __builtin_prefetch(points_.z + i), __builtin_prefetch(gaps_ + i);
      }
    }
  }

  EDGE3D_INLINE int32_t update_leaf(const PointTree::Leaf leaf, const Point& taken) {
    const PointView points = points_;
    int32_t* gaps = gaps_;
    Ints greatest = splat(kSpentGap);
    for (int i = leaf.begin; i < leaf.end(); i += kLanes)
      greatest = greater(greatest, shrink_gaps(points, gaps, i, taken));
    return greatest_lane(greatest);
  }

  const PointTree& tree_;
  const PointView points_;
  const bool outgrows_cache_ = tree_.leaves().back().end() > 1 << 17;
  int32_t* gaps_;
  Widest* widest_;
};

void find_order(PointColumns& cloud, int count, int samples, int32_t* order) {
  if (!use_large_variant(count >= kMinPointsForTree && samples >= kMinSamplesForTree)) {
    return sample_by_brute_force(cloud, count, samples, order);
  }
  thread_local PointTree tree;
  tree.build(cloud, count);
  TreeSampler(tree).sample(samples, order);
}

void sample_cloud(const FpsProblem& problem, int64_t item) {
  thread_local PointColumns cloud;
  thread_local Scratch<int32_t> order_scratch;
  const Point* points = problem.points + item * problem.count;
  const int present = cloud.assign(points, problem.count, kGroup),
            taken = lesser(present, problem.samples);
  const bool keeps_all = problem.kept && taken == present;
  int32_t* order = keeps_all ? cloud.ids : order_scratch.reserve(taken);
  if (taken && !keeps_all) find_order(cloud, present, taken, order);

  if (!problem.kept) {
    for (int slot = 0; slot < problem.samples; ++slot)
      problem.write_sample(item, slot, order, taken);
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
