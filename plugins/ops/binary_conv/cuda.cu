#include "ops/binary_conv/cuda/convolve.cuh"

namespace edge3d {
namespace {

struct PlainLayer : BinaryConvProblem {
  __device__ int output_of(int row) const { return row; }

  __device__ bool finish(int, int64_t output, int channel, int sum) const {
    if (bits) return sum >= thresholds[channel];
    if (channel >= out_channels) return false;
    const int64_t item = int(output) / outputs();
    const int64_t at = channels_last ? output * out_channels + channel
                                     : output + (item * (out_channels - 1) + channel) * outputs();
    values[at] = sum * scale[channel] + bias[channel];
    return false;
  }

  __device__ void write_bits(int64_t output, int block, Word reached) const {
    bits[output * blocks() + block] = (reached ^ flips[block]) & block_mask(block);
  }
};

}  // namespace

void binary_conv_cuda(const BinaryConvProblem& problem, const CudaLaunch& launch) {
  switch (input_kind(problem)) {
    case Input::kPlain:
      return convolve<Input::kPlain>(PlainLayer{problem}, launch);
    case Input::kPadded:
      return convolve<Input::kPadded>(PlainLayer{problem}, launch);
    case Input::kGrid:
      return convolve<Input::kGrid>(PlainLayer{problem}, launch);
  }
}

}  // namespace edge3d
