#include "training/grid_conv/grid_conv.h"

namespace edge3d {
namespace {

class GridOperator : public TrainingOperator {
 protected:
  explicit GridOperator(const Attributes& attributes) {
    fixed_.kernel = attributes.integer("kernel", 1, kMaxGridKernel);
    fixed_.side = attributes.integer("side", fixed_.kernel, kWordBits);
    fixed_.stride = attributes.integer("stride", 1, kWordBits);
    fixed_.channels = channel_count(attributes.integer("channels", 1, 1 << 12));
    inputs_ = {{"grids", DType::kInt32, {kAny, fixed_.side, fixed_.side, 1}}};
  }

  GridConvProblem problem(Tensors inputs) const {
    GridConvProblem problem = fixed_;
    problem.batch = int(inputs[0].shape[0]);
    problem.grids = inputs[0].as<Word>();
    return problem;
  }

  GridConvProblem fixed_{};
};

class GridConv : public GridOperator {
 public:
  explicit GridConv(const Attributes& attributes) : GridOperator(attributes) {
    const int out = fixed_.out_side();
    inputs_.push_back({"table", DType::kFloat, {fixed_.table_rows(), fixed_.channels}});
    outputs_ = {{DType::kFloat, {Extent::of(0, 0), out, out, out, fixed_.channels}}};
  }

 private:
  void run_cpu(Tensors inputs, Tensors outputs, const Threads& threads) const override {
    with_active_isa([&](auto isa) {
      grid_conv_cpu<isa>(problem(inputs), inputs[1].as<float>(), outputs[0].as<float>(), threads);
    });
  }
};

class GridConvGradient : public GridOperator {
 public:
  explicit GridConvGradient(const Attributes& attributes)
      : GridOperator(attributes), parts_(parts_in(attributes)) {
    const int out = fixed_.out_side();
    inputs_.push_back({"gradient", DType::kFloat, {kAny, out, out, out, fixed_.channels}});
    outputs_ = {{DType::kFloat, {parts_, fixed_.table_rows(), fixed_.channels}}};
  }

 private:
  void check(Tensors inputs) const override { require_same_size(inputs, 0, {0, 1}, "batch size"); }

  void run_cpu(Tensors inputs, Tensors outputs, const Threads& threads) const override {
    with_active_isa([&](auto isa) {
      grid_conv_gradient_cpu<isa>(problem(inputs), inputs[1].as<float>(), parts_,
                                  outputs[0].as<float>(), threads);
    });
  }

  int parts_;
};

using enum AttributeKind;
const std::vector<AttributeSpec> kAttributes{
    {"side", kInt}, {"kernel", kInt}, {"stride", kInt}, {"channels", kInt}, {"parts", kInt}};
const Registration<GridConv> kForward("GridConv", kAttributes);
const Registration<GridConvGradient> kBackward("GridConvGradient", kAttributes);

}  // namespace
}  // namespace edge3d
