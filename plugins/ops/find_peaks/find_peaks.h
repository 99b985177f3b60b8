#pragma once

#include "core/isa.h"
#include "core/operator.h"

namespace edge3d {

constexpr int kMaxPeaks = 3840;

// The k highest cells of the first `heat_maps` channels that are above `floor`, and that no cell of
// their channel within `radius` exceeds. An index counts through those channels' cells.
struct FindPeaksProblem {
  const float* maps;
  float* heights;
  int64_t* places;
  float* features;
  int batch, channels, rows, columns;
  int heat_maps, radius, k;
  float floor;

  EDGE3D_SHARED int area() const { return rows * columns; }
  EDGE3D_SHARED int cells() const { return heat_maps * area(); }
  EDGE3D_SHARED const float* maps_of(int64_t item) const { return maps + item * channels * area(); }

  EDGE3D_SHARED bool is_peak(const float* heat, int index) const {
    if (!(heat[index] > floor)) return false;
    const int x = index / columns % rows, y = index % columns;
    for (int dx = -lesser(radius, x); dx <= lesser(radius, rows - 1 - x); ++dx) {
      for (int dy = -lesser(radius, y); dy <= lesser(radius, columns - 1 - y); ++dy) {
        if (heat[index + dx * columns + dy] > heat[index]) return false;
      }
    }
    return true;
  }

  EDGE3D_SHARED static bool precedes(const float* heat, int a, int b) {
    return heat[a] > heat[b] || (heat[a] == heat[b] && a < b);
  }

  // A negative index marks the slot as unused. `writers` threads can share the work.
  EDGE3D_SHARED void write(int64_t item, int slot, int index, int writer = 0,
                           int writers = 1) const {
    const int64_t row = item * k + slot;
    const int used = greater(index, 0), cell = used % area();
    if (writer == 0) {
      heights[row] = index < 0 ? -kInfinity : maps_of(item)[index];
      places[3 * row] = used / area();
      places[3 * row + 1] = cell / columns;
      places[3 * row + 2] = cell % columns;
    }
    for (int channel = writer; channel < channels; channel += writers) {
      features[row * channels + channel] = index < 0 ? 0 : maps_of(item)[channel * area() + cell];
    }
  }
};

template <Isa>
void find_peaks_cpu(const FindPeaksProblem& problem, const Threads& threads);

void find_peaks_cuda(const FindPeaksProblem& problem, const CudaLaunch& launch);
size_t find_peaks_cuda_workspace(int64_t batch, int64_t cells);

}  // namespace edge3d
