// Operators in a row as one, so that a GPU can run small inputs in a single launch.
#pragma once

#include "core/operator.h"
#include "core/workspace.h"

namespace edge3d {

// An operator of a sequence, with its tensors for one run.
struct Stage {
  const Operator* op;
  std::vector<Tensor> inputs;
  Tensor output;

  template <class Device>
  void run(const Device& device) const {
    op->run(inputs, {&output, 1}, device);
  }
};

using Stages = std::span<const Stage>;

// Each operator has one output, which is the next one's first input. All their other inputs, which
// must be of fixed shapes, follow the sequence's first.
class Sequence : public Operator {
 public:
  size_t cuda_workspace(Tensors inputs) const final;

 protected:
  void append(std::string_view name, const Attributes& attributes);

  // Runs some of the first stages together, and returns how many. The others run one by one.
  virtual size_t run_together(Stages stages, const CudaLaunch& launch) const = 0;

 private:
  std::vector<Stage> lay_out(Tensors inputs, void* output, Workspace& workspace) const;

  void check(Tensors inputs) const final;
  void run_cpu(Tensors inputs, Tensors outputs, const Threads& threads) const final;
  void run_cuda(Tensors inputs, Tensors outputs, const CudaLaunch& launch) const final;

  std::vector<std::unique_ptr<Operator>> operators_;
};

}  // namespace edge3d
