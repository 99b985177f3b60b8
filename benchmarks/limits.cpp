// Prints, as JSON, how fast one core does each kernel's arithmetic with every operand in a
// register.
#include <chrono>
#include <cstdio>

#include "cpu/popcount.h"

namespace edge3d {
namespace {

constexpr int kChains = 12;  // Enough to hide any instruction's latency.
constexpr int kRounds = 100'000;

// Stops the compiler from knowing a value, and so from moving work out of the loop.
template <class Vector>
EDGE3D_INLINE Vector& hidden(Vector& vector) {
#ifdef __aarch64__
  asm volatile("" : "+w"(vector));
#else
  asm volatile("" : "+v"(vector));
#endif
  return vector;
}

// Lanes a second, at the best of many tries.
template <class Vector, int Chains = kChains, class Step>
double rate_of(Step step) {
  double best = 0;
  for (int attempt = 0; attempt < 40; ++attempt) {
    Vector chains[Chains] = {};
    Xyz<Floats> a{}, b{};
    const auto start = std::chrono::steady_clock::now();
    for (int round = 0; round < kRounds; ++round) {
      EDGE3D_UNROLL
      for (Vector& chain : chains) hidden(chain = step(chain, a, b));
    }
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    best = greater(best, double(kRounds) * Chains * kLanes / taken.count());
  }
  return best;
}

double bit_products() {
#ifdef EDGE3D_AVX2  // At its best, with the operands already split into nibbles.
  return kWordBits / 2 * rate_of<Words>([](Words tally, auto& a, auto& b) {
           const Words differing = (Words)hidden(a.x) ^ (Words)hidden(b.x);
           return tally + (Words)_mm256_shuffle_epi8((__m256i)hidden(a.y), (__m256i)differing);
         });
#else
  // The portable count needs registers for its masks.
  constexpr int kTallies = kIsa == Isa::kPortable ? 4 : kChains;
  return kWordBits *
         rate_of<Words, kTallies>([](Words tally, auto& a, auto& b) __attribute__((always_inline)) {
           return tally + tally_of((Words)hidden(a.x) ^ (Words)hidden(b.x));
         });
#endif
}

void print_limits() {
  const double multiply_adds = rate_of<Floats>(
      [](Floats sum, auto& a, auto& b) { return multiply_add(hidden(a.x), hidden(b.x), sum); });
  const double distances = rate_of<Ints, 6>([](Ints least, auto& a, auto& b) {
    hidden(a.x), hidden(a.y), hidden(a.z), hidden(b.x), hidden(b.y), hidden(b.z);
    return lesser(least, (Ints)squared_distance(a, b));
  });
  std::printf(R"({"bit_products": %g, "multiply_adds": %g, "distances": %g})", bit_products(),
              multiply_adds, distances);
}

}  // namespace
}  // namespace edge3d

int main() { edge3d::print_limits(); }
