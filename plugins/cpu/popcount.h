// Counting the set bits of each 32-bit lane, in the way that suits each instruction set.
#pragma once

#include "cpu/simd.h"

namespace edge3d {
namespace {

// AVX2 counts by looking nibbles up in a table. Splitting a word into its low and high nibbles
// costs as much as the look-up, so kernels split operands once, ahead of their inner loop, and
// treat the parts as separate words.
constexpr int kWordParts = kIsa == Isa::kAvx2 ? 2 : 1;

EDGE3D_INLINE Words word_part(Words words, int part) {
  return kWordParts == 1 ? words : (words >> (4 * part)) & 0x0f0f0f0f;
}

// Without a 32-bit popcount, a tally holds a count in each byte, and this many parts fill it.
constexpr bool kTalliesFill = kIsa != Isa::kAvx512;
constexpr int kPartsPerTally = 255 / (8 / kWordParts);

EDGE3D_INLINE Words tally_of(Words part) {
#if defined(EDGE3D_AVX512)
  return (Words)_mm512_popcnt_epi32((__m512i)part);
#elif defined(EDGE3D_AVX2)
  const __m256i counts = _mm256_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4,  //
                                          0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4);
  return (Words)_mm256_shuffle_epi8(counts, (__m256i)part);
#elif defined(EDGE3D_NEON)
  return (Words)vcntq_u8((uint8x16_t)part);
#else
  const Words pairs = part - ((part >> 1) & 0x55555555);
  const Words nibbles = (pairs & 0x33333333) + ((pairs >> 2) & 0x33333333);
  return (nibbles + (nibbles >> 4)) & 0x0f0f0f0f;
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

EDGE3D_INLINE Ints popcount(Words words) {
  Words tally{};
  for (int part = 0; part < kWordParts; ++part) tally += tally_of(word_part(words, part));
  return total_of(tally);
}

}  // namespace
}  // namespace edge3d
