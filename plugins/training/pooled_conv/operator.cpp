#include <algorithm>

#include "training/pooled_conv/pooled_conv.h"

namespace edge3d {
namespace {

class PooledConvGradient : public TrainingOperator {
 public:
  explicit PooledConvGradient(const Attributes& attributes)
      : run_starts_(attributes.integers("run_starts", 0, 1 << 24)) {
    require(!run_starts_.empty() && std::ranges::is_sorted(run_starts_), "run_starts must rise");
    fixed_.channels = channel_count(attributes.integer("channels", 1, 1 << 16));
    fixed_.out_channels = attributes.integer("out_channels", 1, 1 << 16);
    fixed_.run_pixels = attributes.integer("run_pixels", 1, 1 << 10);
    fixed_.runs = int(run_starts_.size());
    fixed_.run_starts = run_starts_.data();
    fixed_.parts = parts_in(attributes);
    fixed_.activation = activation_in(attributes);

    const int out = fixed_.out_channels;
    inputs_ = {{"input", DType::kFloat, {kAny, kAny, fixed_.channels}},
               {"weights", DType::kFloat, {out, fixed_.runs, fixed_.run_length()}},
               {"window starts", DType::kInt64, {kAny}},
               {"winners", DType::kInt64, {kAny, kAny, out}},
               {"gradient", DType::kFloat, {kAny, kAny, out}}};
    outputs_ = {{DType::kFloat, {fixed_.parts, out, fixed_.runs, fixed_.run_length()}},
                {DType::kFloat, {Extent::of(0, 0), Extent::of(0, 1), fixed_.channels}}};
  }

 private:
  void check(Tensors inputs) const override {
    require_same_size(inputs, 0, {0, 3, 4}, "batch size");
    require_same_size(inputs, 1, {3, 4}, "number of pools");
    require(inputs[0].shape[1] >= fixed_.window_pixels() && inputs[2].shape[0] > 0,
            "the input must hold a window");
  }

  void run_cpu(Tensors inputs, Tensors outputs, const Threads& threads) const override {
    PooledConvGradientProblem problem = fixed_;
    problem.batch = int(inputs[0].shape[0]);
    problem.pixels = int(inputs[0].shape[1]);
    problem.windows = int(inputs[2].shape[0]);
    problem.pools = int(inputs[3].shape[1]);
    problem.input = inputs[0].as<float>();
    problem.weights = inputs[1].as<float>();
    problem.window_starts = inputs[2].as<int64_t>();
    problem.winners = inputs[3].as<int64_t>();
    problem.output_gradient = inputs[4].as<float>();
    problem.weight_gradients = outputs[0].as<float>();
    problem.input_gradient = outputs[1].as<float>();
    with_active_isa([&](auto isa) { pooled_conv_gradient_cpu<isa>(problem, threads); });
  }

  std::vector<int> run_starts_;
  PooledConvGradientProblem fixed_{};
};

using enum AttributeKind;
const std::vector<AttributeSpec> kAttributes{{"channels", kInt},    {"out_channels", kInt},
                                             {"run_starts", kInts}, {"run_pixels", kInt},
                                             {"binary", kInt},      {"parts", kInt}};
const Registration<PooledConvGradient> kBackward("PooledConvGradient", kAttributes);

}  // namespace
}  // namespace edge3d
