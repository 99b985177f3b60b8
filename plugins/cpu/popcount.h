// Counting the set bits of each 32-bit lane, in the way that suits each instruction set.
#pragma once

#include "cpu/simd.h"

namespace edge3d {
namespace {

EDGE3D_INLINE Words low_nibbles(Words words) { return words & 0x0f0f0f0f; }
EDGE3D_INLINE Words high_nibbles(Words words) { return low_nibbles(words >> 4); }

// Without a 32-bit popcount, a tally holds a count in each byte, and this many words fill it.
constexpr bool kTalliesFill = kIsa != Isa::kAvx512;
constexpr int kWordsPerTally = 255 / 8;

EDGE3D_INLINE Words tally_of(Words words) {
#if defined(EDGE3D_AVX512)
  return (Words)_mm512_popcnt_epi32((__m512i)words);
#elif defined(EDGE3D_AVX2)
  const __m256i counts = _mm256_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4,  //
                                          0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4);
  return (Words)_mm256_shuffle_epi8(counts, (__m256i)low_nibbles(words)) +
         (Words)_mm256_shuffle_epi8(counts, (__m256i)high_nibbles(words));
#elif defined(EDGE3D_NEON)
  return (Words)vcntq_u8((uint8x16_t)words);
#else
  const Words pairs = words - ((words >> 1) & 0x55555555);
  const Words nibbles = (pairs & 0x33333333) + ((pairs >> 2) & 0x33333333);
  return low_nibbles(nibbles + (nibbles >> 4));
#endif
}

EDGE3D_INLINE Ints total_of(Words tally) {
#if defined(EDGE3D_AVX512)
  return (Ints)tally;
#elif defined(EDGE3D_AVX2)
  const __m256i halves = _mm256_maddubs_epi16((__m256i)tally, _mm256_set1_epi8(1));
  return (Ints)_mm256_madd_epi16(halves, _mm256_set1_epi16(1));
#elif defined(EDGE3D_NEON)
  return (Ints)vpaddlq_u16(vpaddlq_u8((uint8x16_t)tally));
#else
  const Words halves = (tally & 0x00ff00ff) + ((tally >> 8) & 0x00ff00ff);
  return (Ints)((halves & 0xffff) + (halves >> 16));
#endif
}

EDGE3D_INLINE Ints popcount(Words words) { return total_of(tally_of(words)); }

}  // namespace
}  // namespace edge3d
