// From what a caller passes to the tensors that a plan takes. edge3d/runtime/inputs.py and
// edge3d/tasks/feeding.py do the same in Python.
#pragma once

#include <span>

#include "edge3d/engine.h"

namespace edge3d {

using Storage = std::vector<std::byte>;  // It only grows, and the tensors made in it point into it.

// The clouds' fields or their categories, whichever `port` takes.
NamedTensor from_clouds(const Port& port, std::span<const Cloud> clouds, Storage& storage);

// The one of `given` that is for `port`, or else the port's default.
NamedTensor from_tensors(const Port& port, std::span<const NamedTensor> given, Storage& storage);

// Throws unless the plan takes this tensor, and its result would mean something.
void check_input(const Port& port, const NamedTensor& tensor);

}  // namespace edge3d
