#include <optional>

#include "cpu/transpose.h"
#include "ops/binary_conv/cpu/padding.h"
#include "ops/binary_conv/cpu/repeats.h"
#include "ops/binary_conv/cpu/window_pairs.h"

namespace edge3d {
namespace {

// Keeps a slab's input and results in the second-level cache.
constexpr double kMaxSlabWindows = 8192, kMaxFloatSlabWindows = 1024;

class SlabTask {
 public:
  SlabTask(const BinaryConvProblem& problem, const Slab& slab) : problem_(problem), slab_(slab) {
    thread_local Scratch<Word> staging;
    thread_local Scratch<Window> windows;
    Word* staged = staged_ = staging.reserve(slab.staged_words() + kLanes);
    problem.grid.height ? stage_grid(problem, slab, staged) : stage_pixels(problem, slab, staged);

    if (problem.bits && Repeats::suits(slab)) repeats_.emplace(slab, staged);
    windows_ = windows.reserve(slab.result_rows() * slab.w.windows);
    window_count_ = repeats_ ? repeats_->list_novel(windows_) : list_all_windows(slab, windows_);
  }

  void run() const {
    const int depth = problem_.depth(), count = slab_.staged_words();
    const int64_t words = int64_t(window_count_) * depth * problem_.blocks();
    const bool pairs_pay = window_count_ >= 8 && slab_.w.windows >= 3 && 3 * words > count;
    const Staged staged{staged_, list_offsets(slab_, depth),   depth,
                        count,   slab_.w.stride * slab_.words, count};
    with_counter(staged, pairs_pay, [&](auto counter) {
      for (int block = 0; block < problem_.blocks(); ++block) {
        counter.set_weights(problem_.block_weights(block));
        problem_.bits ? compute_bits(counter, block) : compute_values(counter, block);
      }
    });
  }

 private:
  bool needs_correction() const { return slab_.has_padding() && problem_.pad_value != -1; }

  // Calls emit(window, dot products of the signs) for each listed window.
  template <class Emit>
  void for_each_sum(const auto& counter, int block, const Emit emit) const {
    const int products = problem_.taps() * problem_.channels;
    const auto with_correction = [&](auto correct) {
      counter.for_each(windows_, window_count_, [=](const Window& window, BlockInts sums) {
        EDGE3D_UNROLL
        for (Ints& vector : sums.vectors) vector = products - 2 * vector;
        correct(window, sums);
        emit(window, sums);
      });
    };
    if (!needs_correction()) return with_correction([](const Window&, BlockInts&) {});
    PaddingCorrection padding(problem_, slab_, block);
    with_correction(
        [&padding](const Window& window, BlockInts& sums) { padding.apply(window, sums); });
  }

  // A sum reaches its threshold with fewer mismatches than this.
  BlockInts mismatch_limits(BlockInts thresholds) const {
    const int products = problem_.taps() * problem_.channels;
    for (Ints& vector : thresholds.vectors) {
      vector = ((products - clamped(vector, splat(-products), splat(products + 1))) >> 1) + 1;
    }
    return thresholds;
  }

  void compute_bits(const auto& counter, int block) const {
    thread_local Scratch<Word> scratch;
    const int result_words = slab_.result_rows() * slab_.pitch();
    Word* results = scratch.reserve(result_words + slab_.pitch() + round_up(slab_.w.pool, kLanes));
    const auto thresholds = load_as<BlockInts>(problem_.thresholds + block * kBlock);
    if (needs_correction()) {
      for_each_sum(counter, block, [=](const Window& window, const BlockInts& sums) {
        results[window.result] = ~to_word([&](int c) { return thresholds.at(c) > sums.at(c); });
      });
    } else {
      const BlockInts limits = mismatch_limits(thresholds);
      counter.for_each(windows_, window_count_,
                       [=](const Window& window, const BlockInts& mismatches) {
                         results[window.result] =
                             to_word([&](int c) { return limits.at(c) > mismatches.at(c); });
                       });
    }
    if (repeats_) repeats_->fill(results);
    pool_and_write(block, results, results + result_words);
  }

  // `line` has room for a row of results and a pool window more.
  void pool_and_write(int block, const Word* results, Word* line) const {
    const SlabAxis d = slab_.d, h = slab_.h, w = slab_.w;
    const int pitch = slab_.pitch(), blocks = problem_.blocks();
    const bool pooled = problem_.pool_volume() > 1;
    const Word flips = problem_.flips[block], mask = problem_.block_mask(block);
    for (int z = 0; z < d.outs; ++z) {
      for (int y = 0; y < h.outs; ++y) {
        const Word* row = results + (z * d.pool_stride * h.windows + y * h.pool_stride) * pitch;
        if (pooled) {
          pool_rows(row, line);
          row = line;
        }
        Word* __restrict bits = problem_.bits + first_output(z, y) * blocks + block;
        if (blocks == 1 && w.pool_stride == 1 && w.outs >= kLanes) {
          for (int x = 0; x < w.outs; x += kLanes) {
            const int at = lesser(x, w.outs - kLanes);
            store(bits + at, (load(row + at) ^ flips) & mask);
          }
        } else {
          for (int x = 0; x < w.outs; ++x)
            bits[x * blocks] = (row[x * w.pool_stride] ^ flips) & mask;
        }
      }
    }
  }

  // Leaves in line[x] the OR of the pool window that starts at rows[x].
  void pool_rows(const Word* rows, Word* line) const {
    const int pitch = slab_.pitch(), plane = slab_.h.windows * pitch;
    for (int x = 0; x + slab_.w.pool <= slab_.w.windows; x += kLanes) {
      Words any{};
      for (int z = 0; z < slab_.d.pool; ++z) {
        for (int y = 0; y < slab_.h.pool; ++y) {
          for (int k = 0; k < slab_.w.pool; ++k) any |= load(rows + z * plane + y * pitch + x + k);
        }
      }
      store(line + x, any);
    }
  }

  void compute_values(const auto& counter, int block) const {
    thread_local Scratch<float> scratch;
    float* results = scratch.reserve(size_t(slab_.result_rows()) * slab_.pitch() * kBlock);
    const float *scale = problem_.scale + block * kBlock, *bias = problem_.bias + block * kBlock;
    for_each_sum(counter, block, [=](const Window& window, const BlockInts& sums) {
      EDGE3D_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const Floats sum = __builtin_convertvector(sums.vectors[v], Floats);
        store(results + size_t(window.result) * kBlock + v * kLanes,
              sum * load(scale + v * kLanes) + load(bias + v * kLanes));
      }
    });
    for (int z = 0; z < slab_.d.outs; ++z) {
      for (int y = 0; y < slab_.h.outs; ++y, results += slab_.pitch() * kBlock) {
        write_values(block, results, first_output(z, y));
      }
    }
  }

  void write_values(int block, const float* row, int64_t first) const {
    const int64_t all = problem_.out_channels, outputs = problem_.outputs();
    const int channels = lesser<int>(kBlock, all - block * kBlock), width = slab_.w.outs;
    if (problem_.channels_last) {
      for (int x = 0; x < width; ++x) {
        std::copy_n(row + x * kBlock, channels,
                    problem_.values + (first + x) * all + block * kBlock);
      }
      return;
    }
    float* values = problem_.values + first + (slab_.item * (all - 1) + block * kBlock) * outputs;
    transpose(row, kBlock, width, channels, values, outputs);
  }

  // Where one of the slab's rows starts, in pixels of the whole batch's output.
  int64_t first_output(int z, int y) const {
    const SlabAxis &d = slab_.d, &h = slab_.h, &w = slab_.w;
    return ((slab_.item * d.out + d.first_out + z) * h.out + h.first_out + y) * w.out + w.first_out;
  }

  const BinaryConvProblem& problem_;
  const Slab& slab_;
  std::optional<Repeats> repeats_;
  Window* windows_;
  int window_count_;
  Word* staged_;
};

}  // namespace

// Cuts each batch item into slabs along its first axis that has more than one output.
template <>
void binary_conv_cpu<kIsa>(const BinaryConvProblem& problem, const Threads& threads) {
  const ConvAxis* axes = problem.axes;
  const int cut = axes[0].out > 1 ? 0 : axes[1].out > 1 ? 1 : 2, length = axes[cut].out;
  const double windows = double(problem.outputs()) * problem.pool_volume();
  const double nanoseconds = windows * nanoseconds_per_window(problem);
  const double most_windows = problem.bits ? kMaxSlabWindows : kMaxFloatSlabWindows;
  const double wanted = greater(nanoseconds / Threads::kTaskNanoseconds, windows / most_windows);
  const int thickness = ceil_div(length, int(clamped(wanted, 1.0, double(length))));
  const int slabs = ceil_div(length, thickness);

  threads.for_each(int64_t(problem.batch) * slabs, nanoseconds / slabs, [&](int64_t task) {
    const int first = int(task % slabs) * thickness;
    const auto part = [&](int i) {
      return i == cut ? SlabAxis(axes[i], first, lesser(thickness, length - first))
                      : SlabAxis(axes[i], 0, axes[i].out);
    };
    const Slab slab{task / slabs, part(0), part(1), part(2), problem.words};
    SlabTask(problem, slab).run();
  });
}

}  // namespace edge3d
