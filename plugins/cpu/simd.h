// The vectors that CPU kernels are written in: the compiler's vector types, plus the few operations
// that need an intrinsic. Everything here has internal linkage, because the same source is compiled
// for several instruction sets into one library.
#pragma once

#include <cstring>

#include "core/isa.h"
#include "core/points.h"

#if defined(EDGE3D_AVX512) && defined(EDGE3D_EMULATE_AVX512)
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
#elif defined(EDGE3D_AVX512) || defined(EDGE3D_AVX2)
#include <immintrin.h>
#elif defined(EDGE3D_NEON)
#include <arm_neon.h>
#endif

#define EDGE3D_INLINE inline __attribute__((always_inline))
#define EDGE3D_UNROLL _Pragma("GCC unroll 32")

namespace edge3d {
namespace {

#if defined(EDGE3D_AVX512)
constexpr Isa kIsa = Isa::kAvx512;
constexpr int kLanes = 16;
#elif defined(EDGE3D_AVX2)
constexpr Isa kIsa = Isa::kAvx2;
constexpr int kLanes = 8;
#elif defined(EDGE3D_NEON)
constexpr Isa kIsa = Isa::kNeon;
constexpr int kLanes = 4;
#else
constexpr Isa kIsa = Isa::kPortable;
constexpr int kLanes = 4;
#endif

using Floats = float __attribute__((vector_size(4 * kLanes)));
using Ints = int32_t __attribute__((vector_size(4 * kLanes)));
using Words = Word __attribute__((vector_size(4 * kLanes)));

template <class Vector, class T>
EDGE3D_INLINE Vector load_as(const T* source) {
  Vector vector;
  std::memcpy(&vector, source, sizeof vector);
  return vector;
}

EDGE3D_INLINE Floats load(const float* source) { return load_as<Floats>(source); }
EDGE3D_INLINE Ints load(const int32_t* source) { return load_as<Ints>(source); }
EDGE3D_INLINE Words load(const Word* source) { return load_as<Words>(source); }

template <class T, class Vector>
EDGE3D_INLINE void store(T* target, Vector vector) {
  std::memcpy(target, &vector, sizeof vector);
}

// Subtracting zero, unlike adding it, keeps every float as it is, and so compiles to nothing.
EDGE3D_INLINE Floats splat(float value) { return value - Floats{}; }
EDGE3D_INLINE Ints splat(int32_t value) { return value - Ints{}; }
EDGE3D_INLINE Words splat(Word value) { return value - Words{}; }

// a * b + c, rounded once where the processor can. Never for coordinates.
EDGE3D_INLINE Floats multiply_add(Floats a, Floats b, Floats c) {
#if defined(EDGE3D_AVX512)
  return (Floats)_mm512_fmadd_ps((__m512)a, (__m512)b, (__m512)c);
#elif defined(EDGE3D_AVX2)
  return _mm256_fmadd_ps(a, b, c);
#elif defined(EDGE3D_NEON)
  return vfmaq_f32(c, a, b);
#else
  return a * b + c;
#endif
}

EDGE3D_INLINE Ints lane_numbers() {
  constexpr int32_t kNumbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load(kNumbers);
}

// One bit for each lane of a comparison's result.
EDGE3D_INLINE Word to_bits(Ints condition) {
#if defined(EDGE3D_AVX512)
  return _mm512_movepi32_mask((__m512i)condition);
#elif defined(EDGE3D_AVX2)
  return _mm256_movemask_ps((__m256)condition);
#elif defined(EDGE3D_NEON)
  return vaddvq_s32((int32x4_t)(condition & Ints{1, 2, 4, 8}));
#else
  const Ints bits = condition & Ints{1, 2, 4, 8};
  return bits[0] | bits[1] | bits[2] | bits[3];
#endif
}

// The bits of condition(0), condition(kLanes) and so on, up to a word's worth.
template <class Condition>
EDGE3D_INLINE Word to_word(const Condition& condition) {
#if defined(EDGE3D_AVX2)
  const auto pair = [&](int first) __attribute__((always_inline)) {
    return _mm256_packs_epi32((__m256i)condition(first), (__m256i)condition(first + 8));
  };
  const __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);  // Packing works within halves.
  return _mm256_movemask_epi8(
      _mm256_permutevar8x32_epi32(_mm256_packs_epi16(pair(0), pair(16)), order));
#elif defined(EDGE3D_NEON)
  Words bits{};
  EDGE3D_UNROLL
  for (int first = 0; first < kWordBits; first += kLanes)
    bits |= (Words)condition(first) & (Words{1, 2, 4, 8} << first);
  return vaddvq_u32((uint32x4_t)bits);
#else
  Word word = 0;
  EDGE3D_UNROLL
  for (int first = 0; first < kWordBits; first += kLanes)
    word |= to_bits(condition(first)) << first;
  return word;
#endif
}

template <class Condition>
EDGE3D_INLINE uint64_t to_two_words(const Condition& condition) {
  return to_word(condition) | uint64_t{to_word([&](int i) { return condition(i + kWordBits); })}
                                  << kWordBits;
}

EDGE3D_INLINE Ints from_bits(Word bits) {
  return (splat(bits) & (splat(Word{1}) << (Words)lane_numbers())) != 0;
}

// Combines all lanes with an associative operation.
template <class Vector, class Combine>
EDGE3D_INLINE auto reduce(Vector vector, Combine combine) {
  EDGE3D_UNROLL
  for (int step = kLanes / 2; step > 0; step /= 2) {
#ifdef __clang__
    Vector other;
    for (int lane = 0; lane < kLanes; ++lane) other[lane] = vector[lane ^ step];
#else
    const Vector other = __builtin_shuffle(vector, lane_numbers() ^ step);
#endif
    vector = combine(vector, other);
  }
  return vector[0];
}

template <class Vector>
EDGE3D_INLINE auto least_lane(Vector vector) {
  return reduce(vector, [](Vector a, Vector b) { return lesser(a, b); });
}

template <class Vector>
EDGE3D_INLINE auto greatest_lane(Vector vector) {
  return reduce(vector, [](Vector a, Vector b) { return greater(a, b); });
}

// kLanes consecutive points, one coordinate to a vector.
EDGE3D_INLINE Xyz<Floats> load_points(const Point* points) {
  const float* xyz = &points->x;
#if defined(EDGE3D_AVX512)
  const auto coordinate = [&](int axis) {
    const Ints source = lane_numbers() * 3 + axis;
    const Ints in_last = source >= 32 ? source - 16 : lane_numbers();
    const __m512 in_first_two =
        _mm512_permutex2var_ps((__m512)load(xyz), (__m512i)source, (__m512)load(xyz + 16));
    return (Floats)_mm512_permutex2var_ps(in_first_two, (__m512i)in_last, (__m512)load(xyz + 32));
  };
  return {coordinate(0), coordinate(1), coordinate(2)};
#elif defined(EDGE3D_AVX2)
  const __m256 xyzx = _mm256_loadu2_m128(xyz + 12, xyz);
  const __m256 yzxy = _mm256_loadu2_m128(xyz + 16, xyz + 4);
  const __m256 zxyz = _mm256_loadu2_m128(xyz + 20, xyz + 8);
  const __m256 xyxy = _mm256_shuffle_ps(yzxy, zxyz, _MM_SHUFFLE(2, 1, 3, 2));
  const __m256 yzyz = _mm256_shuffle_ps(xyzx, yzxy, _MM_SHUFFLE(1, 0, 2, 1));
  return {_mm256_shuffle_ps(xyzx, xyxy, _MM_SHUFFLE(2, 0, 3, 0)),
          _mm256_shuffle_ps(yzyz, xyxy, _MM_SHUFFLE(3, 1, 2, 0)),
          _mm256_shuffle_ps(yzyz, zxyz, _MM_SHUFFLE(3, 0, 3, 1))};
#elif defined(EDGE3D_NEON)
  const float32x4x3_t split = vld3q_f32(xyz);
  return {split.val[0], split.val[1], split.val[2]};
#else
  return {Floats{xyz[0], xyz[3], xyz[6], xyz[9]}, Floats{xyz[1], xyz[4], xyz[7], xyz[10]},
          Floats{xyz[2], xyz[5], xyz[8], xyz[11]}};
#endif
}

}  // namespace
}  // namespace edge3d
