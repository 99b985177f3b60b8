#include "ops/binary_conv/cuda/convolve.cuh"
#include "ops/binary_conv/cuda/first_layer.cuh"

namespace edge3d {
namespace {

struct PlainLayer : BinaryConvProblem {
  struct alignas(16) Constants {
    int thresholds[kBlock];
    float scale[kBlock], bias[kBlock];
    Word flips;
  };
  struct Nothing {};

  EDGE3D_SHARED int lists() const { return 1; }
  EDGE3D_SHARED int list_rows() const { return batch * outputs(); }
  __device__ int output_of(int, int row) const { return row; }
  __device__ Word flips_in(const Constants& constants) const { return constants.flips; }

  __device__ void prepare(Constants& constants, const Share& share, int) const {
    const int i = threadIdx.x, channel = share.block * kBlock + i;
    if (i >= kBlock) return;
    if (bits) {
      constants.thresholds[i] = channel < out_channels ? thresholds[channel] : INT32_MAX;
      if (i == 0) constants.flips = flips[share.block] & block_mask(share.block);
    } else {
      constants.scale[i] = scale[channel], constants.bias[i] = bias[channel];
    }
  }

  template <int N>
  __device__ Nothing start(const Share&, int, int) const {
    return {};
  }

  template <int N>
  __device__ Word finish(const Constants& constants, const Share& share, int, int output,
                         int channel, Nothing, const Run<int, N>& sums) const {
    if (bits) {
      const auto least = Run<int, N>::at(constants.thresholds + channel);
      Word reached = 0;
#pragma unroll
      for (int i = 0; i < N; ++i) reached |= sums[i] >= least[i] ? 1 << i : 0;
      return reached;
    }
    Run<float, N> x;
#pragma unroll
    for (int i = 0; i < N; ++i)
      x[i] = sums[i] * constants.scale[channel + i] + constants.bias[channel + i];
    const int first = share.block * kBlock + channel, count = out_channels - first;
    if (channels_last) {
      x.store(values + int64_t(output) * out_channels + first, count);
      return 0;
    }
    const int64_t item = output / outputs();
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (i < count) values[output + (item * (out_channels - 1) + first + i) * outputs()] = x[i];
    }
    return 0;
  }
};

__global__ void __launch_bounds__(kMmaWarps* kWarp, 4) convolve_grid(const FirstLayerJob job) {
  __shared__ Planes planes[kMmaWarps];
  if (warp_in_grid() < job.warps) convolve_columns(job, int(warp_in_grid()), planes[warp_index()]);
}

}  // namespace

void binary_conv_cuda(const BinaryConvProblem& problem, const CudaLaunch& launch) {
  switch (input_kind(problem)) {
    case Input::kPlain:
      return convolve<Input::kPlain>(PlainLayer{problem}, launch);
    case Input::kPadded:
      return convolve<Input::kPadded>(PlainLayer{problem}, launch);
    case Input::kGrid:
      if (use_large_variant(true) && FirstLayerJob::suits(problem) &&
          has_binary_mma(convolve_grid)) {
        const FirstLayerJob job = FirstLayerJob::of(problem, 8 * multiprocessor_count());
        return launch_kernel(convolve_grid, {ceil_div(job.warps, kMmaWarps), kMmaWarps * kWarp},
                             launch, job);
      }
      return convolve<Input::kGrid>(PlainLayer{problem}, launch);
  }
}

}  // namespace edge3d
