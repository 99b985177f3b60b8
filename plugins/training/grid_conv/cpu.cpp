#include <algorithm>

#include "training/activation.h"
#include "training/grid_conv/grid_conv.h"

namespace edge3d {
namespace {

constexpr int kVectors = kChannelStep / kLanes;

// The grid rows under one row of windows that are not empty.
struct OccupiedRows {
  OccupiedRows(const GridConvProblem& problem, const Word* corner)
      : window(low_bits(problem.kernel)),
        pattern_step(problem.kernel * problem.kernel * problem.channels) {
    for (int x = 0, tap = 0; x < problem.kernel; ++x) {
      for (int y = 0; y < problem.kernel; ++y, ++tap) {
        cells[count] = corner[x * problem.side + y];
        first_entry[count] = tap * problem.channels;
        count += cells[count] != 0;
      }
    }
  }

  // Where in the table the window from cell z has its sums for one of the rows.
  size_t entry(int row, int z) const {
    return first_entry[row] + (cells[row] >> z & window) * pattern_step;
  }

  Word window, pattern_step;
  int count = 0;
  Word cells[kMaxGridKernel * kMaxGridKernel];
  Word first_entry[kMaxGridKernel * kMaxGridKernel];
};

// Calls visit(rows, z, channel, offset in the output) for each window and each step of channels.
template <class Visit>
EDGE3D_INLINE void for_each_window(const GridConvProblem problem, int64_t item, const Visit visit) {
  const int out = problem.out_side(), side = problem.side, stride = problem.stride;
  int64_t offset = item * out * out * out * problem.channels;
  for (int x = 0; x < out; ++x) {
    for (int y = 0; y < out; ++y) {
      const OccupiedRows rows(problem,
                              problem.grids + (item * side + x * stride) * side + y * stride);
      for (int z = 0; z < out; ++z) {
        for (int c = 0; c < problem.channels; c += kChannelStep, offset += kChannelStep)
          visit(rows, z * stride, c, offset);
      }
    }
  }
}

double nanoseconds_per_item(const GridConvProblem& problem) {
  return 0.3 * problem.out_side() * problem.out_side() * problem.out_side() * problem.channels;
}

}  // namespace

template <>
void grid_conv_cpu<kIsa>(const GridConvProblem& problem, const float* table, float* output,
                         const Threads& threads) {
  const float* bias = table + (problem.table_rows() - 1) * problem.channels;
  threads.for_each(problem.batch, nanoseconds_per_item(problem), [&](int64_t item) {
    for_each_window(problem, item, [=](const OccupiedRows& rows, int z, int c, int64_t offset) {
      Floats sums[kVectors];
      for (int v = 0; v < kVectors; ++v) sums[v] = load(bias + c + v * kLanes);
      for (int row = 0; row < rows.count; ++row) {
        const float* entry = table + rows.entry(row, z) + c;
        for (int v = 0; v < kVectors; ++v) sums[v] += load(entry + v * kLanes);
      }
      for (int v = 0; v < kVectors; ++v) store(output + offset + v * kLanes, sums[v]);
    });
  });
}

template <>
void grid_conv_gradient_cpu<kIsa>(const GridConvProblem& problem, const float* output_gradient,
                                  int parts, float* tables, const Threads& threads) {
  const int size = problem.table_rows() * problem.channels;
  threads.for_each(parts, Threads::kTaskNanoseconds, [&](int64_t part) {
    float *table = tables + part * size, *bias = table + size - problem.channels;
    std::fill_n(table, size, 0.0f);
    const Share share(part, parts, problem.batch);
    for (int item = share.begin; item < share.end; ++item) {
      for_each_window(problem, item, [=](const OccupiedRows& rows, int z, int c, int64_t offset) {
        Floats gradients[kVectors];
        for (int v = 0; v < kVectors; ++v) {
          gradients[v] = load(output_gradient + offset + v * kLanes);
          add_to(bias + c + v * kLanes, gradients[v]);
        }
        for (int row = 0, count = rows.count; row < count; ++row) {
          float* entry = table + rows.entry(row, z) + c;
          for (int v = 0; v < kVectors; ++v) add_to(entry + v * kLanes, gradients[v]);
        }
      });
    }
  });
}

}  // namespace edge3d
