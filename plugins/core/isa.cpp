#include "core/isa.h"

#include <atomic>
#include <cstdlib>

#include "core/error.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace edge3d {
namespace {

std::vector<Isa> detect() {
  std::vector<Isa> found{Isa::kPortable};
#if defined(__x86_64__)
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi2") ||
      !__builtin_cpu_supports("fma")) {
    return found;
  }
  found.push_back(Isa::kAvx2);
#ifndef EDGE3D_EMULATE_AVX512
  if (!__builtin_cpu_supports("avx512vpopcntdq") || !__builtin_cpu_supports("avx512bw") ||
      !__builtin_cpu_supports("avx512dq") || !__builtin_cpu_supports("avx512vl") ||
      !__builtin_cpu_supports("avx512vnni")) {
    return found;
  }
#endif
  found.push_back(Isa::kAvx512);
#elif defined(__aarch64__)
  found.push_back(Isa::kNeon);
#endif
  return found;
}

Isa supported_isa_named(std::string_view name) {
  std::string choices;
  for (const Isa isa : supported_isas()) {
    if (name == name_of(isa)) return isa;
    choices += choices.empty() ? "" : ", ";
    choices += name_of(isa);
  }
  fail("this processor cannot run the instruction set '", name, "': set EDGE3D_ISA to one of ",
       choices, ", or unset it");
}

std::atomic<Isa>& selected() {
  static std::atomic<Isa> isa = [] {
    const char* forced = std::getenv("EDGE3D_ISA");
    return forced && *forced ? supported_isa_named(forced) : supported_isas().back();
  }();
  return isa;
}

}  // namespace

const char* name_of(Isa isa) {
  constexpr const char* kNames[] = {"portable", "avx2", "avx512", "neon"};
  return kNames[int(isa)];
}

const std::vector<Isa>& supported_isas() {
  static const std::vector<Isa> found = detect();
  return found;
}

bool has_dot_products() {
#if defined(__x86_64__)
  static const bool found = [] {
    unsigned features = 0, unused;
    __get_cpuid_count(7, 1, &features, &unused, &unused, &unused);
    return features & bit_AVXVNNI;
  }();
  return found;
#elif defined(__aarch64__)
  return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
#else
  return false;
#endif
}

Isa active_isa() { return selected().load(std::memory_order_relaxed); }

void select_isa(std::string_view name) { selected() = supported_isa_named(name); }

}  // namespace edge3d
