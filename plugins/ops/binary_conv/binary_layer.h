#pragma once

#include "core/sequence.h"
#include "ops/binary_conv/binary_conv.h"

namespace edge3d {

// PackedConv, PackedLinear and their float forms.
class BinaryLayer : public Operator {
 public:
  virtual BinaryConvProblem problem(Tensors inputs, Tensors outputs) const = 0;

  // Of a stage that is one of these.
  static BinaryConvProblem problem_of(const Stage& stage) {
    return static_cast<const BinaryLayer*>(stage.op)->problem(stage.inputs, {&stage.output, 1});
  }
};

}  // namespace edge3d
