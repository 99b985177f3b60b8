// Products of unsigned bytes and signed weights, for the CPU kernel.
#pragma once

#include "cpu/simd.h"
#include "ops/int8_mlp/int8_mlp.h"

namespace edge3d {
namespace {

constexpr int kChunk = 48;  // Rows that go through the layers together.
constexpr int kStripQuads = kStrip / kQuad;
constexpr int kStripVectors = kStrip / kLanes;

// One strip of a chunk's channels. A layer's input is several of these.
struct alignas(64) ByteStrip {
  int32_t quads[kChunk][kStripQuads];
};

struct alignas(64) SumStrip {
  int32_t sums[kChunk][kStrip];
};

using Halves = uint16_t __attribute__((vector_size(4 * kLanes)));
using SignedHalves = int16_t __attribute__((vector_size(4 * kLanes)));

// Keeps a sum in a register. Otherwise the compiler reorders the additions, and spills the terms.
template <class Vector>
EDGE3D_INLINE void pin(Vector& vector) {
#if defined(__aarch64__)
  asm volatile("" : "+w"(vector));
#elif defined(__x86_64__) && !defined(EDGE3D_EMULATE_AVX512)
  asm volatile("" : "+v"(vector));
#else
  (void)vector;
#endif
}

// With a dot product instruction: each lane adds four products to its sum.
struct DotProducts {
  static constexpr int kRows = kIsa == Isa::kAvx512 ? 8 : 6;
  static constexpr int kVectors = kIsa == Isa::kNeon ? 4 : 2;
  static constexpr int kQuads = 1;
  // Arm's instruction takes signed bytes, so they are stored less 128 and the sums start higher.
  static constexpr bool kSigned = kIsa == Isa::kNeon;

  // The last two are written out, because the rest of the file may not assume them.
  static EDGE3D_INLINE void add(Ints& sums, [[maybe_unused]] Ints bytes,
                                [[maybe_unused]] Ints weights) {
#if defined(EDGE3D_AVX512)
    sums = (Ints)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)bytes, (__m512i)weights);
#elif defined(EDGE3D_AVX2)
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(bytes), "x"(weights));
#elif defined(EDGE3D_NEON)
    asm(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.16b"
        : "+w"(sums)
        : "w"(bytes), "w"(weights));
#endif
    pin(sums);
  }
};

// Without one: each half of a lane adds up eight products, which the weights' budget lets it hold.
struct HalfProducts {
  static constexpr int kRows = kIsa == Isa::kPortable ? 2 : 3;
  static constexpr int kVectors = 2;
  static constexpr int kQuads = 4;
  static constexpr bool kSigned = false;

  static EDGE3D_INLINE Halves pairs(Ints bytes, Ints weights) {
#if defined(EDGE3D_AVX2)
    return (Halves)_mm256_maddubs_epi16((__m256i)bytes, (__m256i)weights);
#else
    const auto high = [](Halves x) { return (Halves)((SignedHalves)x >> 8); };
    return ((Halves)bytes & 255) * high((Halves)weights << 8) +
           ((Halves)bytes >> 8) * high((Halves)weights);
#endif
  }

  static EDGE3D_INLINE Ints widened(Halves sums) {
#if defined(EDGE3D_AVX2)
    return (Ints)_mm256_madd_epi16((__m256i)sums, _mm256_set1_epi16(1));
#elif defined(EDGE3D_NEON)
    return vpaddlq_s16((int16x8_t)sums);
#else
    return ((Ints)((Words)sums << 16) >> 16) + ((Ints)sums >> 16);
#endif
  }
};

// The sums of kStrip output channels from `first`. Rows up to the end of a tile are computed too.
template <class Products>
void multiply(const Int8Layer& layer, int first, const ByteStrip* input, int rows,
              SumStrip& output) {
  constexpr int kRows = Products::kRows, kVectors = Products::kVectors;
  const int64_t panel_words = layer.quads * kPanel;
  const ByteStrip* const end = input + layer.quads / kStripQuads;
  for (int column = 0; column < kStrip && first + column < layer.width;
       column += kVectors * kLanes) {
    for (int row = 0; row < rows; row += kRows) {
      Ints sums[kRows][kVectors];
      EDGE3D_UNROLL
      for (int i = 0; i < kRows * kVectors; ++i) {
        const int32_t* totals = layer.totals + first + column + i % kVectors * kLanes;
        sums[i / kVectors][i % kVectors] =
            Products::kSigned ? (Ints)((Words)load(totals) << 7) : Ints{};
      }
      const int32_t* weights = layer.column(first + column);
      for (const ByteStrip* strip = input; strip < end; ++strip, weights += kStripQuads * kPanel) {
        [[maybe_unused]] Halves halves[kRows][kVectors];
        EDGE3D_UNROLL
        for (int quad = 0; quad < kStripQuads; ++quad) {
          Ints columns[kVectors];
          EDGE3D_UNROLL
          for (int v = 0; v < kVectors; ++v) {
            columns[v] = load(weights + v * kLanes / kPanel * panel_words + quad * kPanel +
                              v * kLanes % kPanel);
          }
          EDGE3D_UNROLL
          for (int r = 0; r < kRows; ++r) {
            const Ints bytes = splat(strip->quads[row + r][quad]);
            EDGE3D_UNROLL
            for (int v = 0; v < kVectors; ++v) {
              if constexpr (Products::kQuads == 1) {
                Products::add(sums[r][v], bytes, columns[v]);
              } else {
                const Halves pairs = Products::pairs(bytes, columns[v]);
                halves[r][v] = quad % Products::kQuads ? halves[r][v] + pairs : pairs;
                pin(halves[r][v]);
                if ((quad + 1) % Products::kQuads) continue;
                sums[r][v] += Products::widened(halves[r][v]);
                pin(sums[r][v]);
              }
            }
          }
        }
      }
      EDGE3D_UNROLL
      for (int i = 0; i < kRows * kVectors; ++i) {
        store(output.sums[row + i / kVectors] + column + i % kVectors * kLanes,
              sums[i / kVectors][i % kVectors]);
      }
    }
  }
}

// Rounds value(0), value(kLanes) and so on to the nearest of 0 to 255, ties to even. NaN gives 0.
template <bool Signed, class Value>
EDGE3D_INLINE void store_bytes(int32_t* quads, const Value& value) {
#if defined(EDGE3D_AVX2)
  const auto rounded = [&](int c) __attribute__((always_inline)) {
    return _mm256_cvtps_epi32(lesser(splat(255.0f), value(c)));  // Packing clamps the low side.
  };
  const __m256i bytes = _mm256_packus_epi16(_mm256_packs_epi32(rounded(0), rounded(8)),
                                            _mm256_packs_epi32(rounded(16), rounded(24)));
  store(quads, _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
#elif defined(EDGE3D_NEON)
  const auto rounded = [&](int c) __attribute__((always_inline)) {
    return vqmovn_u16(
        vqmovn_high_u32(vqmovn_u32(vcvtnq_u32_f32(value(c))), vcvtnq_u32_f32(value(c + 4))));
  };
  EDGE3D_UNROLL
  for (int c = 0; c < kStrip; c += 8) store(quads + c / kQuad, rounded(c) ^ (Signed ? 128 : 0));
#else
  using Bytes = uint8_t __attribute__((vector_size(kLanes)));
  EDGE3D_UNROLL
  for (int c = 0; c < kStrip; c += kLanes) {
    // At 2^23, a float's lowest bits are the whole number that was added to it.
    const Floats whole = clamped(value(c), Floats{}, splat(255.0f)) + 0x1p23f;
    store(quads + c / kQuad, __builtin_convertvector((Ints)whole, Bytes));
  }
#endif
}

}  // namespace
}  // namespace edge3d
