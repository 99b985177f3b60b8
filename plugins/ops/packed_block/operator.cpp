#include <algorithm>

#include "ops/binary_conv/geometry.h"
#include "ops/packed_block/packed_block.h"

namespace edge3d {
namespace {

class PackedBlock : public Operator {
 public:
  explicit PackedBlock(const Attributes& attributes)
      : geometry_(attributes, with_channels(attributes).axes) {
    require(!geometry_.is_pooled(), "a block takes no pool");
    // The CPU kernel copies a few hundred windows, and indexes them with 32 bits.
    require(double(fixed_.taps()) * fixed_.words <= 1 << 22, "a block's window is too large");
    const auto flag = [&](const char* name) { return attributes.integer_or(name, 0, 0, 1); };
    const std::vector<int> steps = attributes.integers("steps", 0, int(Step::kSecondSign));
    const auto shortcuts = std::ranges::count(steps, int(Step::kShortcut));
    const auto signs = std::ranges::count(steps, int(Step::kSign));
    require(1 <= steps.size() && steps.size() <= kMaxSteps && shortcuts <= 1 && signs <= 1,
            "there must be from 1 to ", kMaxSteps,
            " steps, with at most one shortcut and one sign");
    const auto second_signs = std::ranges::count(steps, int(Step::kSecondSign));
    require(second_signs <= (flag("sparse") ? 0 : signs),
            "a second sign needs a first one, and a block that computes every cell");
    for (const int step : steps) fixed_.steps[fixed_.step_count++] = Step(step);

    const int rank = geometry_.rank(), blocks = fixed_.blocks(), width = fixed_.out_channels;
    inputs_ = {{"input", DType::kInt32, channel_last_shape(rank, fixed_.words)},
               weights_input(fixed_),
               {"operands", DType::kFloat, {fixed_.step_count, blocks, kBlock}}};
    const auto input_if = [&](bool is_wanted, InputSpec spec) {
      if (is_wanted) inputs_.push_back(std::move(spec));
      return is_wanted ? int(inputs_.size()) - 1 : kNone;
    };
    const bool is_sparse = flag("sparse"), has_bits = signs;
    live_ = input_if(is_sparse, live_input("live", rank));
    shortcut_ = input_if(shortcuts, {"shortcut", DType::kFloat, channel_last_shape(rank, width)});
    shortcut_live_ =
        input_if(shortcuts && flag("sparse_shortcut"), live_input("shortcut live", rank));
    directions_ = input_if(has_bits, {"directions", DType::kFloat, {blocks, kBlock}});
    empty_bits_ = input_if(has_bits && is_sparse, {"empty bits", DType::kInt32, {blocks}});
    second_input_ =
        input_if(flag("takes_zeros"), {"second input", DType::kInt32, inputs_[0].shape});
    gives_second_bits_ = second_signs;

    const auto add_output = [&](DType type, int last_axis) {
      outputs_.push_back({type, geometry_.output_shape()});
      outputs_.back().shape.push_back(last_axis);
    };
    if (flag("gives_values")) add_output(DType::kFloat, width);
    if (has_bits) add_output(DType::kInt32, blocks);
    if (second_signs) add_output(DType::kInt32, blocks);
    require(!outputs_.empty(), "a block must give values, bits or both");
  }

 private:
  static constexpr int kNone = -1;

  BinaryConvProblem& with_channels(const Attributes& attributes) {
    return static_cast<BinaryConvProblem&>(fixed_) = layer_with_channels(attributes);
  }

  void check(Tensors inputs) const override {
    const int64_t* sizes = inputs[0].shape + 1;
    geometry_.check_sizes(sizes, fixed_.words);
    for (int axis = 0; second_input_ != kNone && axis < inputs[0].rank; ++axis)
      require_same_size(inputs, axis, {0, second_input_}, "shape");
    int64_t out[kAxes];
    for (int i = 0; i < geometry_.rank(); ++i) out[i] = geometry_.output_size(sizes, i);
    for (const int input : {live_, shortcut_, shortcut_live_}) {
      if (input == kNone) continue;
      require_same_map(inputs[input], input == shortcut_ ? 1 : 2, inputs[0].shape[0],
                       std::span(out, geometry_.rank()), inputs_[input].name);
    }
  }

  void run_cpu(Tensors inputs, Tensors outputs, const Threads& threads) const override {
    with_active_isa([&](auto isa) { packed_block_cpu<isa>(problem(inputs, outputs), threads); });
  }

  void run_cuda(Tensors inputs, Tensors outputs, const CudaLaunch& launch) const override {
    require(second_input_ == kNone && !gives_second_bits_,
            "this block was lowered for a CPU: build the engine again for this back end");
    if constexpr (kWithCuda) packed_block_cuda(problem(inputs, outputs), launch);
  }

  PackedBlockProblem problem(Tensors inputs, Tensors outputs) const {
    const auto given = [&](int input) { return input == kNone ? Tensor{} : inputs[input]; };
    PackedBlockProblem problem = fixed_;
    problem.batch = int(inputs[0].shape[0]);
    geometry_.measure(inputs[0].shape + 1, problem.axes);
    problem.input = inputs[0].as<Word>();
    problem.weights = inputs[1].as<Word>();
    problem.operands = inputs[2].as<float>();
    problem.live = {given(live_).as<int32_t>(), problem.outputs()};
    problem.shortcut = given(shortcut_).as<float>();
    problem.shortcut_live = {given(shortcut_live_).as<int32_t>(), problem.outputs()};
    problem.empty_bits = given(empty_bits_).as<Word>();
    if (outputs[0].type == DType::kFloat) problem.values = outputs[0].as<float>();
    if (directions_ != kNone) {
      problem.directions = inputs[directions_].as<float>();
      problem.bits = outputs[outputs.size() - 1 - gives_second_bits_].as<Word>();
    }
    problem.second_input = given(second_input_).as<Word>();
    if (gives_second_bits_) problem.second_bits = outputs.back().as<Word>();
    return problem;
  }

  PackedBlockProblem fixed_{};
  WindowGeometry geometry_;
  // Which inputs these are.
  int live_, shortcut_, shortcut_live_, directions_, empty_bits_, second_input_;
  bool gives_second_bits_;
};

using enum AttributeKind;
const Registration<PackedBlock> kPackedBlock(
    "PackedBlock", WindowGeometry::attributes_with({{"channels", kInt},
                                                    {"out_channels", kInt},
                                                    {"pad_value", kInt},
                                                    {"steps", kInts},
                                                    {"sparse", kInt},
                                                    {"sparse_shortcut", kInt},
                                                    {"takes_zeros", kInt},
                                                    {"gives_values", kInt}}));

}  // namespace
}  // namespace edge3d
