// One layer on a chunk of edges, for the CPU kernel.
#pragma once

#include <bit>

#include "cpu/simd.h"
#include "ops/edge_conv/edge_conv.h"

namespace edge3d {
namespace {

// The tile of a product that stays in registers.
constexpr int kColumns = kIsa == Isa::kAvx512 ? kPanelPair : kPanel;
constexpr int kColumnVectors = kColumns / kLanes;
constexpr int kRows = kIsa == Isa::kAvx512 ? 12 : kIsa == Isa::kPortable ? 3 : 6;

// Edges that go through the layers together.
constexpr int kChunk = 48;
// A constant pitch puts every row's address in the instruction. The odd line avoids set conflicts.
constexpr int kPitch = kMaxEdgeWidth + 16;

// Calls visit(c, T{}) with vectors while they fit, and then with floats.
template <class Visit>
EDGE3D_INLINE void for_each_channel(int channels, const Visit& visit) {
  int c = 0;
  for (; c + kLanes <= channels; c += kLanes) visit(c, Floats{});
  for (; c < channels; ++c) visit(c, float{});
}

template <bool Activate>
void multiply_dense(const EdgeLayer layer, float slope, const float* __restrict input, int rows,
                    float* __restrict output) {
  for (int column = 0; column < layer.out_channels; column += kColumns) {
    const auto weights_at = [&](int c, int v) {
      return layer.weights + ((column + v * kLanes) / kPanel * layer.channels + c) * kPanel +
             v * kLanes % kPanel;
    };
    for (int first = 0; first < rows; first += kRows) {
      Floats sums[kRows][kColumnVectors];
      const float* weights[kColumnVectors];
      EDGE3D_UNROLL
      for (int v = 0; v < kColumnVectors; ++v) {
        weights[v] = weights_at(0, v);
        EDGE3D_UNROLL
        for (int r = 0; r < kRows; ++r) sums[r][v] = load(layer.bias + column + v * kLanes);
      }
      const float* values = input + first * kPitch;
#pragma GCC unroll 2
      for (int64_t c = 0; c < layer.channels; ++c) {
        EDGE3D_UNROLL
        for (int r = 0; r < kRows; ++r) {
          const Floats value = splat(values[r * kPitch + c]);
          EDGE3D_UNROLL
          for (int v = 0; v < kColumnVectors; ++v)
            sums[r][v] = multiply_add(value, load(weights[v] + c * kPanel), sums[r][v]);
        }
      }
      EDGE3D_UNROLL
      for (int r = 0; r < kRows; ++r) {
        EDGE3D_UNROLL
        for (int v = 0; v < kColumnVectors; ++v) {
          store(output + (first + r) * kPitch + column + v * kLanes,
                Activate ? activated(sums[r][v], slope) : sums[r][v]);
        }
      }
    }
  }
}

// Half or more of a ReLU's outputs are zero. Passing over them takes a load for every multiply,
// which pays where a vector is eight floats, and has been measured nowhere else.
constexpr bool kSkipsZeros = kIsa == Isa::kAvx2;
constexpr int kSlice = 64;  // Channels in and out at a time: their weights stay in the first cache.

// Adds up to kSlice channels from `first` to `Columns` outputs from `column`.
template <int Columns>
void add_nonzero(const EdgeLayer layer, int first, int column, bool activate,
                 const float* __restrict input, int rows, float* __restrict output) {
  constexpr int kVectors = Columns / kLanes;
  const float* panels[Columns / kPanel];
  for (int i = 0; i < Columns / kPanel; ++i)
    panels[i] = layer.weights + ((column / kPanel + i) * layer.channels + first) * kPanel;
  const uint64_t in_layer = ~uint64_t{0} >> greater(first + kSlice - layer.channels, 0);
  uint64_t nonzeros[kChunk];
  for (int row = 0; row < rows; ++row) {
    nonzeros[row] =
        in_layer & to_two_words([&](int c) { return load(input + row * kPitch + first + c) != 0; });
  }
  input += first, output += column;
  for (int row = 0; row < rows; ++row, input += kPitch, output += kPitch) {
    Floats sums[kVectors];
    EDGE3D_UNROLL
    for (int v = 0; v < kVectors; ++v)
      sums[v] = load((first ? output : layer.bias + column) + v * kLanes);
    for (uint64_t left = nonzeros[row]; left; left &= left - 1) {
      const int64_t c = __builtin_ctzll(left);
      const Floats value = splat(input[c]);
      EDGE3D_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        sums[v] = multiply_add(
            value, load(panels[v * kLanes / kPanel] + c * kPanel + v * kLanes % kPanel), sums[v]);
      }
    }
    EDGE3D_UNROLL
    for (int v = 0; v < kVectors; ++v)
      store(output + v * kLanes, activate ? activated(sums[v], 0) : sums[v]);
  }
}

inline void multiply(const EdgeLayer& layer, float slope, bool activate, const float* input,
                     int rows, float* output) {
  if (!kSkipsZeros || slope != 0 || layer.padded() < kSlice) {
    return (activate ? multiply_dense<true> : multiply_dense<false>)(layer, slope, input, rows,
                                                                     output);
  }
  for (int column = 0, left = layer.padded(); left > 0;) {
    const int columns = left == kSlice + kPanelPair ? left : kSlice;
    const auto add = columns == kSlice ? add_nonzero<kSlice> : add_nonzero<kSlice + kPanelPair>;
    for (int first = 0; first < layer.channels; first += kSlice) {
      add(layer, first, column, activate && first + kSlice >= layer.channels, input, rows, output);
    }
    column += columns, left -= columns;
  }
}

}  // namespace
}  // namespace edge3d
