#include "core/variant.h"

#include <atomic>

#include "core/error.h"

namespace edge3d {
namespace {

enum class Variant { kAuto, kSmall, kLarge };
std::atomic<Variant> selected = Variant::kAuto;

}  // namespace

bool use_large_variant(bool by_size) {
  const Variant variant = selected.load(std::memory_order_relaxed);
  return variant == Variant::kAuto ? by_size : variant == Variant::kLarge;
}

void select_variant(std::string_view name) {
  require(name == "auto" || name == "small" || name == "large", "there is no variant ", name);
  selected = name == "auto" ? Variant::kAuto : name == "small" ? Variant::kSmall : Variant::kLarge;
}

}  // namespace edge3d
