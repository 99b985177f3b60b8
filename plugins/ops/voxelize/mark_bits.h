// Setting one bit for each point of a cloud, on the CPU.
#pragma once

#include "cpu/cloud.h"

namespace edge3d {
namespace {

// For a vector of points. One that marks nothing has no bit set, but still names a real word.
struct Marks {
  Ints words;
  Words bits;
};

// marks_of(Xyz<Floats>) gives Marks.
template <class MarksOf>
void mark_bits(const Point* points, int total, Word* grid, const MarksOf& marks_of) {
  constexpr int kChunk = 1024;
  // Neighbouring points tend to share a word, and each update of it would wait for the one before.
  // Taking points from several parts of the chunk in turn keeps the updates independent.
  constexpr int kStreams = 4;

  for (int start = 0; start < total; start += kChunk) {
    const int count = lesser(kChunk, total - start);
    int32_t words[kChunk];
    Word bits[kChunk];
    for_each_vector(points + start, count, [&](int first, const Xyz<Floats>& p) {
      const Marks marks = marks_of(p);
      store(words + first, marks.words);
      store(bits + first, marks.bits);
    });
    const int length = ceil_div(count, kStreams);
    for (int i = 0; i < length; ++i) {
      EDGE3D_UNROLL
      for (int stream = 0; stream < kStreams; ++stream) {
        grid[words[stream * length + i]] |= bits[stream * length + i];
      }
    }
  }
}

}  // namespace
}  // namespace edge3d
