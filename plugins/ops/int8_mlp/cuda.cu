// A block takes one group, or a tile of rows that are not pooled. Its rows go through the layers a
// tile at a time, as bytes in shared memory, and its warps share out the output channels.
#include "cuda/collective.cuh"
#include "ops/int8_mlp/int8_mlp.h"

namespace edge3d {
namespace {

constexpr int kWarps = 4;
constexpr int kTileRows = 16;
constexpr int kMmaColumns = 8;
constexpr int kMmaQuads = 8;
constexpr int kMmas = 2;  // That a warp does side by side.

// c[16 x 8] += a[16 x 32] b[32 x 8], of unsigned and signed bytes. With group = lane / 4 and
// member = lane % 4, the PTX manual places
//   a[i] at row group + 8 * (i % 2), quad member + 4 * (i / 2),
//   b[i] at column group, quad member + 4 * i, and
//   c[i] at row group + 8 * (i / 2), column 2 * member + i % 2.
__device__ void byte_mma(const int32_t (&a)[4], const int32_t (&b)[2], int (&c)[4]) {
#if defined(__CUDACC__) && __CUDA_ARCH__ >= 800
  asm volatile(
      "mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
#elif defined(__CUDACC__)  // Turing does a quarter of it at a time.
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    asm volatile("mma.sync.aligned.m8n8k16.row.col.s32.u8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
                 : "+r"(c[i % 2 * 2]), "+r"(c[i % 2 * 2 + 1])
                 : "r"(a[i]), "r"(b[i / 2]));
  }
#else  // The tests' host shim.
  struct Fragments {
    uint8_t a[4][kQuad];
    int8_t b[2][kQuad];
  } mine;
  memcpy(mine.a, a, sizeof mine.a), memcpy(mine.b, b, sizeof mine.b);
  const shim::Lanes lanes(kAllLanes, mine);
  for (int i = 0; i < 4; ++i) {
    for (int member = 0; member < 4; ++member) {
      const Fragments row = lanes[lane_index() / 4 * 4 + member],
                      column = lanes[(lane_index() % 4 * 2 + i % 2) * 4 + member];
      for (int j = 0; j < 2 * kQuad; ++j)
        c[i] += row.a[i / 2 + j / kQuad * 2][j % kQuad] * column.b[j / kQuad][j % kQuad];
    }
  }
#endif
}

// In words. The odd four put the rows of a fragment in different banks.
EDGE3D_SHARED int pitch_of(const Int8Layer& layer) { return layer.quads + 4; }

// Layers read their input from two buffers in turn.
EDGE3D_SHARED int buffer_words(const Int8MlpProblem& problem, int buffer) {
  int pitch = 0;
  for (int i = buffer; i < problem.layer_count; i += 2)
    pitch = greater(pitch, pitch_of(problem.layers[i]));
  return kTileRows * pitch;
}

__device__ uint8_t to_byte(const Int8Stage& stage, int channel, float value) {
  if (stage.slope != 0) value = activated(value, stage.slope) + stage.zero[channel];
  return uint8_t(rintf(clamped(value, 0.0f, 255.0f)));
}

// Beyond the end, a tile repeats its last row.
__device__ void quantize_input(const Int8MlpProblem& problem, int64_t first_row, int rows,
                               int32_t* words) {
  const Int8Stage& input = problem.input;
  for (int r = warp_index(); r < kTileRows; r += kWarps) {
    const int64_t row = first_row + lesser(r, rows - 1), group = row / problem.group_size;
    const float* centre = problem.rows ? nullptr : problem.edges.centre(group);
    const float* values =
        problem.rows ? problem.rows + row * input.width
                     : problem.edges.cloud(group) +
                           problem.edges.neighbour_offset(group, int(row % problem.group_size));
    uint8_t* bytes = reinterpret_cast<uint8_t*>(words + r * pitch_of(problem.layers[0]));
    for (int c = lane_index(); c < input.padded(); c += kWarp) {
      const float value = c >= input.width ? 0 : centre ? values[c] + centre[c] : values[c];
      bytes[c] = to_byte(input, c, value * input.scale[c]);
    }
  }
}

// Calls take(row, channel, value), where `row` is below 8 and `value` holds it and `row + 8`.
template <class Take>
__device__ void multiply(const Int8Layer& layer, const int32_t* input, const Take& take) {
  const int group = lane_index() / 4, member = lane_index() % 4, pitch = pitch_of(layer);
  constexpr int kStep = kMmas * kMmaColumns;
  for (int first = warp_index() * kStep; first < layer.padded(); first += kWarps * kStep) {
    int sums[kMmas][4] = {};
    for (int quad = member; quad < layer.quads; quad += kMmaQuads) {
      const int32_t *upper = input + group * pitch + quad, *lower = upper + 8 * pitch;
      const int32_t a[4] = {upper[0], lower[0], upper[4], lower[4]};
#pragma unroll
      for (int m = 0; m < kMmas; ++m) {
        const int32_t* weights = layer.column(first + m * kMmaColumns + group) + quad * kPanel;
        const int32_t b[2] = {weights[0], weights[4 * kPanel]};
        byte_mma(a, b, sums[m]);
      }
    }
#pragma unroll
    for (int i = 0; i < 2 * kMmas; ++i) {
      const int channel = first + i / 2 * kMmaColumns + 2 * member + i % 2;
      const float scale = layer.scale[channel], bias = layer.bias[channel];
      const float values[2] = {float(sums[i / 2][i % 2]) * scale + bias,
                               float(sums[i / 2][i % 2 + 2]) * scale + bias};
      take(group, channel, values);
    }
  }
}

__global__ void __launch_bounds__(kWarps* kWarp) run_layers(const Int8MlpProblem problem) {
  int32_t *const even = dynamic_shared<int32_t>(), *const odd = even + buffer_words(problem, 0);
  const bool pools = problem.group_size > 1;
  const int64_t start = int64_t(blockIdx.x) * (pools ? problem.group_size : kTileRows);
  const int total =
      pools ? problem.group_size : int(lesser<int64_t>(kTileRows, problem.groups - start));

  for (int done = 0; done < total; done += kTileRows) {
    __syncthreads();
    quantize_input(problem, start + done, total - done, even);
#pragma unroll
    for (int i = 0; i < kMaxInt8Layers; ++i) {
      if (i >= problem.layer_count) break;
      const Int8Layer& layer = problem.layers[i];
      __syncthreads();
      multiply(layer, i % 2 ? odd : even, [&](int row, int channel, const float (&values)[2]) {
        if (i + 1 < problem.layer_count) {
          uint8_t* bytes = reinterpret_cast<uint8_t*>(i % 2 ? even : odd) + channel;
          const int pitch = kQuad * pitch_of(problem.layers[(i + 1) % kMaxInt8Layers]);
          for (int half = 0; half < 2; ++half)
            bytes[(row + 8 * half) * pitch] = to_byte(layer, channel, values[half]);
        } else if (pools) {
          float most = greater(values[0], values[1]);
          for (int step = 4; step < kWarp; step *= 2)
            most = greater(most, __shfl_xor_sync(kAllLanes, most, step));
          if (row || channel >= layer.width) return;
          float& output = problem.output[int64_t(blockIdx.x) * layer.width + channel];
          most = activated(most, layer.slope);
          output = done ? greater(most, output) : most;
        } else {
          for (int half = 0; half < 2; ++half) {
            if (row + 8 * half >= total || channel >= layer.width) return;
            problem.output[(start + row + 8 * half) * layer.width + channel] =
                activated(values[half], layer.slope);
          }
        }
      });
    }
  }
}

}  // namespace

void int8_mlp_cuda(const Int8MlpProblem& problem, const CudaLaunch& launch) {
  const int64_t blocks =
      problem.group_size > 1 ? problem.groups : ceil_div(problem.groups, kTileRows);
  const size_t bytes = sizeof(int32_t) * (buffer_words(problem, 0) + buffer_words(problem, 1));
  launch_kernel(run_layers, {blocks, kWarps * kWarp, bytes}, launch, problem);
}

}  // namespace edge3d
