#include "ops/binary_conv/cpu/window_pairs.h"
#include "ops/packed_block/cpu/gather.h"
#include "ops/packed_block/cpu/zeros.h"
#include "ops/packed_block/packed_block.h"

namespace edge3d {
namespace {

// Rows that go through the steps together: as many as stay in registers.
constexpr int kStepRows = kIsa == Isa::kAvx512 ? 8 : kIsa == Isa::kPortable ? 1 : 2;
// Every counter takes this many windows with no lane to spare.
constexpr int kRowsPerCount = kIsa == Isa::kAvx512 ? 24 : 8;
constexpr int kFloatsPerLine = 16;

// A line that another core last held must be owned, and not just read, before a store. Compilers
// ask for that on x86 only under a flag of its own, though every chip with AVX2 accepts it.
EDGE3D_INLINE void prefetch_to_write(const float* line) {
#if defined(EDGE3D_AVX2) || defined(EDGE3D_AVX512)
  asm volatile("prefetchw (%0)" : : "r"(line));
#else
  __builtin_prefetch(line, 1);
#endif
}

// Reads and writes a block's channels of one row. The last block may have fewer than kBlock.
template <bool IsWhole>
struct BlockOfRow {
  int first, count;

  EDGE3D_INLINE Floats read(const float* row, int v) const {
    if (IsWhole) return load(row + first + v * kLanes);
    Floats part{};
    if (bytes(v)) std::memcpy(&part, row + first + v * kLanes, bytes(v));
    return part;
  }

  EDGE3D_INLINE void write(float* row, int v, Floats values) const {
    if (bytes(v)) std::memcpy(row + first + v * kLanes, &values, bytes(v));
  }

  EDGE3D_INLINE size_t bytes(int v) const {
    return sizeof(float) * (IsWhole ? kLanes : clamped(count - v * kLanes, 0, kLanes));
  }
};

class ChunkTask {
 public:
  ChunkTask(const PackedBlockProblem& problem, const Chunk& chunk)
      : problem_(problem), chunk_(chunk) {
    const int64_t first = chunk.item * problem.live.cells;
    if (problem.bits) bits_ = problem.bits + first * problem.blocks();
    if (problem.second_bits) second_bits_ = problem.second_bits + first * problem.blocks();
    if (problem.values) values_ = problem.values + (first + chunk.first_row) * problem.out_channels;
    for (int step = 0; step < problem.step_count; ++step) {
      if (problem.steps[step] != Step::kShortcut) continue;
      for (int row = 0; row < chunk.rows; ++row)
        shortcuts_[row] = problem.shortcut_of(step, chunk.item, chunk.cells[row]);
    }
  }

  void run() {
    if (problem_.empty_bits) fill_empty_bits();
    if (chunk_.rows == 0) return;
    const GatheredWindows gathered(problem_, chunk_);
    const ChunkZeros zeros(problem_, chunk_);
    with_counter(gathered.staged(), chunk_.rows >= 8, [&](auto counter) {
      for (int block = 0; block < problem_.blocks(); ++block) {
        counter.set_weights(problem_.block_weights(block));
        sum_windows(counter, gathered.windows(), block);
        gathered.correct_padding(block, sums_);
        zeros.correct(block, sums_);
        (block + 1) * kBlock <= problem_.out_channels ? finish<true>(block) : finish<false>(block);
      }
    });
  }

 private:
  // Doubles what is already there, so that any number of blocks takes only a few long copies.
  void fill_empty_bits() const {
    const int blocks = problem_.blocks(), count = (chunk_.end_cell - chunk_.first_cell) * blocks;
    Word* bits = bits_ + chunk_.first_cell * blocks;
    std::copy_n(problem_.empty_bits, lesser(blocks, count), bits);
    for (int done = blocks; done < count; done *= 2)
      std::copy_n(bits, lesser(done, count - done), bits + done);
  }

  // Counting leaves the memory idle, so it also fetches what the steps will need.
  void sum_windows(const auto& counter, const Window* windows, int block) {
    const int products = problem_.taps() * problem_.channels, first = block * kBlock;
    const int width = problem_.out_channels;
    const float* const* shortcuts = problem_.shortcut ? shortcuts_ : nullptr;
    counter.for_each(
        windows, chunk_.rows,
        [=, sums = sums_, values = values_](const Window& window, const BlockInts& mismatches) {
          const int row = window.result;
          EDGE3D_UNROLL
          for (int v = 0; v < kVectors; ++v)
            sums[row].vectors[v] = products - 2 * mismatches.vectors[v];
          EDGE3D_UNROLL
          for (int c = first; c < first + kBlock; c += kFloatsPerLine) {
            if (shortcuts) __builtin_prefetch(shortcuts[row] + c);
            if (values) prefetch_to_write(values + row * width + c);
          }
        });
  }

  template <bool IsWhole>
  void finish(int block) const {
    const PackedBlockProblem& problem = problem_;
    const int first = block * kBlock, width = problem.out_channels, blocks = problem.blocks();
    const BlockOfRow<IsWhole> channels{first, width - first};
    const Word used = problem.block_mask(block);
    const std::span steps(problem.steps, problem.step_count);
    const float* first_operands = problem.operands + first;
    for (int start = 0; start < chunk_.rows; start += kStepRows) {
      // The last row stands in for those past the end.
      const auto row = [&, last = chunk_.rows - 1](int i) { return lesser(start + i, last); };
      Floats x[kStepRows][kVectors];
      const auto for_each = [&](const auto& visit) __attribute__((always_inline)) {
        EDGE3D_UNROLL
        for (int i = 0; i < kStepRows; ++i) {
          EDGE3D_UNROLL
          for (int v = 0; v < kVectors; ++v) visit(x[i][v], row(i), v);
        }
      };
      for_each([&](Floats& value, int r, int v) {
        value = __builtin_convertvector(sums_[r].vectors[v], Floats);
      });

      const float* operands = first_operands;
      for (const Step step : steps) {
        if (step == Step::kShortcut) {
          for_each([&](Floats& value, int r, int v) { value += channels.read(shortcuts_[r], v); });
        } else if (step == Step::kSign || step == Step::kSecondSign) {
          Word* const bits = step == Step::kSign ? bits_ : second_bits_;
          const float side = step == Step::kSign ? 1 : -1;
          EDGE3D_UNROLL
          for (int i = 0; i < kStepRows; ++i) {
            bits[chunk_.cells[row(i)] * blocks + block] =
                used & to_word([&](int c) {
                  return x[i][c / kLanes] * (side * load(problem.directions + first + c)) >=
                         load(operands + c);
                });
          }
        } else {
          with_function_of(step, [&](auto function) __attribute__((always_inline)) {
            for_each([&](Floats& value, int, int v) {
              value = function(value, load(operands + v * kLanes));
            });
          });
        }
        operands += blocks * kBlock;
      }
      if (float* values = values_) {
        for_each([&](Floats value, int r, int v) { channels.write(values + r * width, v, value); });
      }
    }
  }

  const PackedBlockProblem& problem_;
  const Chunk& chunk_;
  Word *bits_ = nullptr, *second_bits_ = nullptr;  // The batch item's.
  float* values_ = nullptr;                        // The chunk's.
  const float* shortcuts_[Chunk::kMaxRows];
  BlockInts sums_[Chunk::kMaxRows];  // Of one block.
};

}  // namespace

template <>
void packed_block_cpu<kIsa>(const PackedBlockProblem& problem, const Threads& threads) {
  for_each_chunk(problem.live, problem.batch, kRowsPerCount, nanoseconds_per_window(problem),
                 threads, [&](const Chunk& chunk) { ChunkTask(problem, chunk).run(); });
}

}  // namespace edge3d
