#pragma once

#include <cstdint>
#include <cstring>
#include <limits>

// Marks arithmetic that the CPU and CUDA kernels share.
#ifdef __CUDACC__
#define EDGE3D_SHARED __host__ __device__ inline
#else
#define EDGE3D_SHARED inline
#endif

namespace edge3d {

// Bits travel 32 to a word, lowest bit first. A set bit is +1.
using Word = uint32_t;
constexpr int kWordBits = 32;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();

template <class T>
EDGE3D_SHARED constexpr T ceil_div(T value, int64_t divisor) {
  return (value + T(divisor) - 1) / T(divisor);
}

template <class T>
EDGE3D_SHARED constexpr T round_up(T value, int64_t multiple) {
  return ceil_div(value, multiple) * T(multiple);
}

template <class T>
EDGE3D_SHARED constexpr T words_for(T bits) {
  return ceil_div(bits, kWordBits);
}

// These three take scalars or vectors, on the host or the device.
template <class T>
EDGE3D_SHARED constexpr T lesser(T a, T b) {
  return a < b ? a : b;
}

template <class T>
EDGE3D_SHARED constexpr T greater(T a, T b) {
  return a > b ? a : b;
}

template <class T>
EDGE3D_SHARED constexpr T clamped(T value, T low, T high) {
  return lesser(greater(value, low), high);
}

// Distances are never negative, so as integers their bits keep their order, with NaN last.
constexpr int32_t kInfinityBits = 0x7f800000;

EDGE3D_SHARED int32_t bits_of(float value) {
  int32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

EDGE3D_SHARED float float_of(int32_t bits) {
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

// An index from a tensor, which may count from the end. A wild one must not leave the buffer.
EDGE3D_SHARED int safe_index(int64_t index, int count) {
  return int(clamped<int64_t>(index < 0 ? index + count : index, 0, count - 1));
}

EDGE3D_SHARED constexpr Word low_bits(int count) {
  return count >= kWordBits ? ~Word{0} : (Word{1} << count) - 1;
}

}  // namespace edge3d
