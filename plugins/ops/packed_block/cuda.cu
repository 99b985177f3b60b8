#include "ops/binary_conv/cuda/convolve.cuh"
#include "ops/packed_block/packed_block.h"

namespace edge3d {
namespace {

// Each batch item is a list, with its live cells first.
struct BlockLayer : PackedBlockProblem {
  struct alignas(16) Constants {
    float operands[kMaxSteps][kBlock], directions[kBlock];
    Step steps[kMaxSteps];
  };

  int shortcut_step;

  EDGE3D_SHARED int lists() const { return batch; }
  EDGE3D_SHARED int list_rows() const { return live.cells; }
  __device__ Word flips_in(const Constants&) const { return 0; }

  __device__ int output_of(int item, int row) const {
    const int cell = live.cell_of(item, row);
    return cell < 0 ? -1 : item * live.cells + cell;
  }

  __device__ void prepare(Constants& constants, const Share& share, int parts) const {
    const int channel = share.block * kBlock + lane_index();
    for (int step = warp_index(); step < step_count; step += warp_count())
      constants.operands[step][lane_index()] = operands_of(step)[channel];
    if (bits && warp_index() == warp_count() - 1)
      constants.directions[lane_index()] = directions[channel];
#pragma unroll
    for (int step = 0; step < kMaxSteps; ++step) {
      if (threadIdx.x == 0) constants.steps[step] = steps[step];
    }
    if (empty_bits) fill_empty_cells(share, parts);
  }

  template <int N>
  __device__ Run<float, N> start(const Share& share, int output, int channel) const {
    if (!shortcut || output < 0) return {};
    const int first = share.block * kBlock + channel, cell = output - share.list * live.cells;
    return Run<float, N>::load(shortcut_of(shortcut_step, share.list, cell) + first,
                               out_channels - first);
  }

  template <int N>
  __device__ Word finish(const Constants& constants, const Share& share, int row, int, int channel,
                         const Run<float, N>& shortcut_values, const Run<int, N>& sums) const {
    Run<float, N> x;
#pragma unroll
    for (int i = 0; i < N; ++i) x[i] = sums[i];
    Word signs = 0;
#pragma unroll 1
    for (int at = 0; at < step_count; ++at) {
      const Step step = constants.steps[at];
      Run<float, N> operand = Run<float, N>::at(constants.operands[at] + channel);
      if (step == Step::kShortcut) operand = shortcut_values;
      if (step == Step::kSign) {
        const auto direction = Run<float, N>::at(constants.directions + channel);
#pragma unroll
        for (int i = 0; i < N; ++i) signs |= x[i] * direction[i] >= operand[i] ? 1 << i : 0;
        continue;
      }
      with_function_of(step, [&](auto function) {
#pragma unroll
        for (int i = 0; i < N; ++i) x[i] = function(x[i], operand[i]);
      });
    }
    const int first = share.block * kBlock + channel, count = out_channels - first;
    if (values)
      x.store(values + (int64_t(share.list) * live.cells + row) * out_channels + first, count);
    return signs & low_bits(greater(count, 0));
  }

 private:
  // All blocks of a batch item share this, word by word.
  __device__ void fill_empty_cells(const Share& share, int parts) const {
    const int threads = parts * blocks() * blockDim.x;
    const int first = (share.part * blocks() + share.block) * blockDim.x + threadIdx.x;
    const int word = first % blocks(), step = threads / blocks();
    const Word empty = empty_bits[word];
    Word* words = bits + int64_t(share.list) * live.cells * blocks() + word;
    constexpr int kInFlight = 4;
    for (int start = first / blocks(); start < live.cells; start += kInFlight * step) {
      int rows[kInFlight];
#pragma unroll
      for (int n = 0; n < kInFlight; ++n)
        rows[n] = start + n * step < live.cells ? live.row_of(share.list, start + n * step) : 0;
#pragma unroll
      for (int n = 0; n < kInFlight; ++n) {
        if (rows[n] < 0) words[(start + n * step) * blocks()] = empty;
      }
    }
  }
};

}  // namespace

void packed_block_cuda(const PackedBlockProblem& problem, const CudaLaunch& launch) {
  BlockLayer layer{problem, 0};
  for (int step = 0; step < problem.step_count; ++step) {
    if (problem.steps[step] == Step::kShortcut) layer.shortcut_step = step;
  }
  // Nearly every block is padded, and that kernel suits the others too.
  convolve<Input::kPadded>(layer, launch);
}

}  // namespace edge3d
