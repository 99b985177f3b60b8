#include "ops/binary_conv/cuda/convolve.cuh"
#include "ops/packed_block/packed_block.h"

namespace edge3d {
namespace {

// Live cells take the first rows of each batch item, so the warps of the others end at once.
struct BlockLayer : PackedBlockProblem {
  __device__ int output_of(int row) const {
    const int item = row / live.cells, cell = live.cell_of(item, row % live.cells);
    return cell < 0 ? -1 : item * live.cells + cell;
  }

  __device__ bool finish(int64_t row, int output, int channel, int sum) const {
    if (channel >= out_channels) return false;
    float x = sum;
    bool bit = false;
#pragma unroll 1
    for (int step = 0; step < step_count; ++step) {
      const float operand =
          steps[step] == Step::kShortcut
              ? shortcut_of(step, output / live.cells, output % live.cells)[channel]
              : operands_of(step)[channel];
      if (steps[step] == Step::kSign) {
        bit = x * directions[channel] >= operand;
      } else {
        with_function_of(steps[step], [&](auto function) { x = function(x, operand); });
      }
    }
    if (values) values[row * out_channels + channel] = x;
    return bit;
  }

  __device__ void write_bits(int64_t output, int block, Word signs) const {
    bits[output * blocks() + block] = signs;
  }
};

__global__ void fill_empty_bits(const PackedBlockProblem problem) {
  const int64_t word = thread_in_grid();
  if (word < int64_t(problem.batch) * problem.outputs() * problem.blocks())
    problem.bits[word] = problem.empty_bits[word % problem.blocks()];
}

}  // namespace

void packed_block_cuda(const PackedBlockProblem& problem, const CudaLaunch& launch) {
  if (problem.empty_bits) {
    const int64_t words = int64_t(problem.batch) * problem.outputs() * problem.blocks();
    launch_kernel(fill_empty_bits, grid_of_threads(words), launch, problem);
  }
  // Nearly every block is padded, and that kernel suits the others too.
  convolve<Input::kPadded>(BlockLayer{problem}, launch);
}

}  // namespace edge3d
