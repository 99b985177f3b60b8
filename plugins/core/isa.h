// Each operator's cpu.cpp is compiled once for every instruction set. This picks one at run time.
#pragma once

#include <string_view>
#include <type_traits>
#include <vector>

namespace edge3d {

enum class Isa { kPortable, kAvx2, kAvx512, kNeon };

const char* name_of(Isa isa);

// What this processor can run, slowest first.
const std::vector<Isa>& supported_isas();

// Whether AVX2 or NEON comes with a dot product of bytes here: AVX-VNNI, or Arm's `sdot`.
bool has_dot_products();

// The fastest supported set, unless EDGE3D_ISA or select_isa() names another.
Isa active_isa();
void select_isa(std::string_view name);

// Calls kernel(isa), with the active set as a compile-time constant.
template <class Kernel>
void with_active_isa(const Kernel& kernel) {
  switch (active_isa()) {
#if defined(__x86_64__)
    case Isa::kAvx512:
      return kernel(std::integral_constant<Isa, Isa::kAvx512>{});
    case Isa::kAvx2:
      return kernel(std::integral_constant<Isa, Isa::kAvx2>{});
#elif defined(__aarch64__)
    case Isa::kNeon:
      return kernel(std::integral_constant<Isa, Isa::kNeon>{});
#endif
    default:
#ifdef EDGE3D_WITHOUT_PORTABLE  // Only in the tests' own builds.
      __builtin_trap();
#else
      return kernel(std::integral_constant<Isa, Isa::kPortable>{});
#endif
  }
}

}  // namespace edge3d
