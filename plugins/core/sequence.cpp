#include "core/sequence.h"

#include "core/error.h"
#include "core/shapes.h"

namespace edge3d {
namespace {

bool is_copy(const Extent& extent) {
  return extent.add == 0 && extent.divide == 1 && extent.factor == 1;
}

// `rule` of an axis that is itself `source`.
Extent composed(Extent rule, const Extent& source) {
  if (source.input < 0) return (source.add + rule.add) / rule.divide * rule.factor;
  if (is_copy(rule)) return source;
  require(is_copy(source), "a sequence may change the size of a free axis only once");
  rule.axis = source.axis;
  return rule;
}

}  // namespace

void Sequence::append(std::string_view name, const Attributes& attributes) {
  const Operator& op = *operators_.emplace_back(find_operator(name).create(attributes));
  OutputSpec output = op.outputs()[0];
  const bool is_first = operators_.size() == 1;
  for (Extent& extent : output.shape) {
    if (!is_first && extent.input == 0) extent = composed(extent, outputs_[0].shape[extent.axis]);
  }
  inputs_.insert(inputs_.end(), op.inputs().begin() + !is_first, op.inputs().end());
  require(inputs_.size() <= kMaxTensors, "there are too many stages");
  outputs_ = {output};
}

std::vector<Stage> Sequence::lay_out(Tensors inputs, void* output, Workspace& workspace) const {
  std::vector<Stage> stages;
  auto next_input = inputs.begin() + 1;
  for (const auto& op : operators_) {
    Stage stage{op.get(), {stages.empty() ? inputs[0] : stages.back().output}, {}};
    while (stage.inputs.size() < op->inputs().size()) stage.inputs.push_back(*next_input++);
    apply_rule(op->outputs()[0], stage.inputs, stage.output);
    const int64_t bytes = stage.output.size() * size_of(stage.output.type);
    stage.output.data =
        op == operators_.back() ? output : workspace.take<char>(round_up(bytes, 256));
    stages.push_back(std::move(stage));
  }
  return stages;
}

void Sequence::check(Tensors inputs) const {
  Tensor result = inputs[0];
  auto next_input = inputs.begin() + 1;
  for (const auto& op : operators_) {
    std::vector<Tensor> given{result};
    while (given.size() < op->inputs().size()) given.push_back(*next_input++);
    op->infer(given, {&result, 1});
  }
}

size_t Sequence::cuda_workspace(Tensors inputs) const {
  Workspace between;
  size_t within = 0;
  for (const Stage& stage : lay_out(inputs, nullptr, between))
    within = greater(within, stage.op->cuda_workspace(stage.inputs));
  return between.bytes() + within;
}

void Sequence::run_cpu(Tensors inputs, Tensors outputs, const Threads& threads) const {
  Workspace needed;
  lay_out(inputs, nullptr, needed);
  const auto memory = std::make_unique_for_overwrite<char[]>(needed.bytes());
  Workspace workspace(memory.get());
  for (const Stage& stage : lay_out(inputs, outputs[0].data, workspace)) stage.run(threads);
}

void Sequence::run_cuda(Tensors inputs, Tensors outputs, const CudaLaunch& launch) const {
  Workspace workspace(launch.workspace);
  const std::vector<Stage> stages = lay_out(inputs, outputs[0].data, workspace);
  const CudaLaunch within{launch.stream, workspace.take<char>(0)};
  for (const Stage& stage : Stages(stages).subspan(run_together(stages, within))) stage.run(within);
}

}  // namespace edge3d
