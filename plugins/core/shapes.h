#pragma once

#include "core/operator.h"

namespace edge3d {

// Gives an output its type and its shape, with no checks.
inline void apply_rule(const OutputSpec& rule, Tensors inputs, Tensor& output) {
  output.type = rule.type;
  output.rank = 0;
  for (const Extent& extent : rule.shape) {
    const int64_t base = extent.input < 0 ? 0 : inputs[extent.input].shape[extent.axis];
    output.shape[output.rank++] = (base + extent.add) / extent.divide * extent.factor;
  }
}

}  // namespace edge3d
