// Several operators have one kernel for small inputs and another for large ones. Both give the
// same answer, and tests force each onto inputs of every size to show it.
#pragma once

#include <string_view>

namespace edge3d {

// `by_size` is what the operator would choose.
bool use_large_variant(bool by_size);

void select_variant(std::string_view name);

}  // namespace edge3d
