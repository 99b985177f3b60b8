#pragma once

#include "cpu/simd.h"

namespace edge3d {
namespace {

// target[c * target_pitch + r] = source[r * source_pitch + c], in tiles of four by four.
inline void transpose(const float* source, int64_t source_pitch, int rows, int columns,
                      float* target, int64_t target_pitch) {
  using Four = float __attribute__((vector_size(16)));
  const auto low = [](Four a, Four b) { return Four{a[0], b[0], a[1], b[1]}; };
  const auto high = [](Four a, Four b) { return Four{a[2], b[2], a[3], b[3]}; };
  const int tiled_columns = rows < 4 ? 0 : columns / 4 * 4;
  for (int c = 0; c < tiled_columns; c += 4) {
    for (int next = 0; next < rows; next += 4) {
      const int r = lesser(next, rows - 4);  // The last tile may overlap the one before.
      const auto row = [&](int i) { return load_as<Four>(source + (r + i) * source_pitch + c); };
      const Four left[2] = {low(row(0), row(2)), low(row(1), row(3))};
      const Four right[2] = {high(row(0), row(2)), high(row(1), row(3))};
      float* corner = target + c * target_pitch + r;
      store(corner, low(left[0], left[1]));
      store(corner + target_pitch, high(left[0], left[1]));
      store(corner + 2 * target_pitch, low(right[0], right[1]));
      store(corner + 3 * target_pitch, high(right[0], right[1]));
    }
  }
  for (int c = tiled_columns; c < columns; ++c) {
    for (int r = 0; r < rows; ++r) target[c * target_pitch + r] = source[r * source_pitch + c];
  }
}

}  // namespace
}  // namespace edge3d
