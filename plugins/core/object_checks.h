#pragma once

#include "core/points.h"

namespace edge3d {

// For a network that centres one object in each cloud of [batch, count]. Throws, with the likely
// cause, if a cloud would give scores that mean nothing. `grid_side` is in metres, or zero where
// the network fits itself to any size.
void check_objects(const Point* clouds, int64_t batch, int64_t count, float grid_side);

}  // namespace edge3d
