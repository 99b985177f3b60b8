#include <algorithm>
#include <bit>

#include "cpu/scratch.h"
#include "cpu/simd.h"
#include "ops/live_cells/live_cells.h"

namespace edge3d {
namespace {

// Finds the live outputs of one line along the last axis.
class LineScanner {
 public:
  LineScanner(const LiveCellsProblem& problem, int64_t item)
      : problem_(problem),
        w_(problem.axes[2]),
        words_(problem.pixel_words()),
        input_(problem.item_input(item)),
        starts_((w_.out - 1) * w_.stride * words_ + 1) {
    const int length = greater(w_.pad + w_.size, (w_.out - 1) * w_.stride + w_.span()) * words_;
    thread_local Scratch<Word> line;
    line_ = line.reserve(length + kWordBits);
    std::fill_n(line_, length + kWordBits, problem.padding_is_live);

    thread_local Scratch<int32_t> outputs;
    output_at_ = outputs.reserve(starts_ + kWordBits);
    std::fill_n(output_at_, starts_ + kWordBits, -1);
    for (int x = 0; x < w_.out; ++x) output_at_[x * w_.stride * words_] = x;
  }

  // Calls visit(output) for each, in order. `first` is the line's first output.
  template <class Visit>
  void for_each_live(int first, const Visit& visit) const {
    merge_lines(problem_.first_pixel(first));
    for (int start = 0; start < starts_; start += kWordBits) {
      Words any[kWordBits / kLanes] = {};
      for (int tap = 0; tap < w_.kernel; ++tap) {
        for (int word = 0; word < words_; ++word) {
          const Word* source = line_ + start + tap * w_.dilation * words_ + word;
          EDGE3D_UNROLL
          for (int i = 0; i < kWordBits; i += kLanes) any[i / kLanes] |= load(source + i);
        }
      }
      Word live = to_word(
          [&](int i) { return (any[i / kLanes] != 0) & (load(output_at_ + start + i) >= 0); });
      for (; live; live &= live - 1) visit(first + output_at_[start + std::countr_zero(live)]);
    }
  }

 private:
  // Leaves line_ non-zero wherever one of the input's lines that these windows cover is live.
  void merge_lines(const Place& corner) const {
    Word* __restrict merged = line_ + w_.pad * words_;
    const int count = w_.size * words_;
    const Word blank = problem_.blank();
    std::fill_n(merged, count, 0);
    for (int tap = 0; tap < problem_.taps(); tap += w_.kernel) {
      Place pixel = corner + problem_.step_to(tap);
      pixel.w = 0;
      if (problem_.is_inside(pixel)) {
        const Word* source = input_ + problem_.index_of(pixel) * words_;
        for (int i = 0; i < count; ++i) merged[i] |= source[i] ^ blank;
      } else if (problem_.padding_is_live) {
        std::fill_n(merged, count, 1);
      }
    }
  }

  const LiveCellsProblem& problem_;
  ConvAxis w_;
  int words_;
  const Word* input_;
  int starts_;          // Words of the line, up to the last at which a window starts.
  Word* line_;          // With its padding.
  int32_t* output_at_;  // For each word of the line: the output whose window starts there, or -1.
};

}  // namespace

template <>
void live_cells_cpu<kIsa>(const LiveCellsProblem& problem, const Threads& threads) {
  const int outputs = problem.outputs();
  threads.for_each(problem.batch, 0.3 * outputs * problem.taps(), [&](int64_t item) {
    int32_t *rows = problem.output + 2 * item * outputs, *cells = rows + outputs;
    std::fill_n(rows, 2 * outputs, -1);
    const LineScanner scanner(problem, item);
    for (int first = 0, count = 0; first < outputs; first += problem.axes[2].out) {
      scanner.for_each_live(first, [&](int cell) {
        cells[count] = cell;
        rows[cell] = count++;
      });
    }
  });
}

}  // namespace edge3d
