#pragma once

#include "core/error.h"
#include "core/operator.h"

namespace edge3d {

// One that no GPU's graph holds.
class CpuOperator : public Operator {
  void run_cuda(Tensors, Tensors, const CudaLaunch&) const final {
    fail("this operator runs only on a CPU");
  }
};

}  // namespace edge3d
