// A GPU has no instruction for integer division, which takes it about twenty.
#pragma once

#include "cuda/device.cuh"

namespace edge3d {

// Divides numbers from 0 to 2^31 - 1 by multiplying (Granlund and Montgomery, 1994).
class Divisor {
 public:
  Divisor() : Divisor(1) {}
  explicit Divisor(int divisor) : divisor_(divisor) {
    while (int64_t{1} << shift_ < divisor) ++shift_;
    factor_ = unsigned((((uint64_t{1} << shift_) - divisor) << 32) / divisor + 1);
  }

  __device__ int quotient(int n) const { return (__umulhi(n, factor_) + n) >> shift_; }
  __device__ int remainder(int n) const { return n - quotient(n) * divisor_; }

 private:
  int divisor_, shift_ = 0;
  unsigned factor_;
};

}  // namespace edge3d
