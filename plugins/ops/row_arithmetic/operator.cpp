#include <algorithm>
#include <set>

#include "core/error.h"
#include "ops/row_arithmetic/row_arithmetic.h"

namespace edge3d {
namespace {

class RowArithmetic : public Operator {
 public:
  // A width of 0 stands for one column and no third axis.
  explicit RowArithmetic(const Attributes& given) {
    for (const int width : widths(given, "input_widths")) {
      program_.input_widths[inputs_.size()] = greater(width, 1);
      inputs_.push_back({"table", DType::kFloat, {kAny, kAny}});
      if (width) inputs_.back().shape.push_back(width);
    }
    size_t columns = 0;
    for (const int width : widths(given, "output_widths")) {
      columns += program_.output_widths[outputs_.size()] = greater(width, 1);
      outputs_.push_back({DType::kFloat, {Extent::of(0, 0), Extent::of(0, 1)}});
      if (width) outputs_.back().shape.push_back(width);
    }
    read_steps(given, columns);
  }

 private:
  static std::vector<int> widths(const Attributes& given, const char* name) {
    std::vector<int> found = given.integers(name, 0, RowProgram::kMaxWidth);
    require(1 <= found.size() && found.size() <= kMaxTensors, name, " must have from 1 to ",
            kMaxTensors, " values");
    return found;
  }

  void read_steps(const Attributes& given, size_t output_columns) {
    const std::vector<int> codes = given.integers("steps", 0, RowProgram::kMaxSteps - 1);
    require(codes.size() % 4 == 0 && codes.size() <= 4 * RowProgram::kMaxSteps,
            "steps must have 4 values each, and be at most ", RowProgram::kMaxSteps);
    program_.step_count = int(codes.size() / 4);
    std::set<std::pair<int, int>> stored;
    int constants = 0;
    for (int i = 0; i < program_.step_count; ++i) {
      const int kind = codes[4 * i], a = codes[4 * i + 1], b = codes[4 * i + 2],
                c = codes[4 * i + 3];
      const bool is_valid =
          kind == RowProgram::kLoad ? a < int(inputs_.size()) && b < program_.input_widths[a]
          : kind == RowProgram::kStore
              ? a < int(outputs_.size()) && b < program_.output_widths[a] && c < i
          : kind == RowProgram::kConstant ? a == constants++
                                          : kind <= RowProgram::kSelect && a < i && b < i && c < i;
      require(is_valid, "step ", i, " is unknown, or names something that does not exist");
      if (kind == RowProgram::kStore) stored.insert({a, b});
      program_.steps[i] = {RowProgram::Kind(kind), uint8_t(a), uint8_t(b), uint8_t(c)};
    }
    require(stored.size() == output_columns, "steps must store every column of every output");
    if (constants)
      std::ranges::copy(given.reals("constants", constants, -kInfinity, kInfinity),
                        program_.constants);
  }

  void check(Tensors inputs) const override {
    for (int i = 1; i < int(inputs.size()); ++i) {
      require_same_size(inputs, 0, {0, i}, "batch size");
      require_same_size(inputs, 1, {0, i}, "number of rows");
    }
  }

  void run_cpu(Tensors inputs, Tensors outputs, const Threads& threads) const override {
    with_active_isa(
        [&](auto isa) { row_arithmetic_cpu<isa>(program_, problem(inputs, outputs), threads); });
  }

  void run_cuda(Tensors inputs, Tensors outputs, const CudaLaunch& launch) const override {
    if constexpr (kWithCuda) row_arithmetic_cuda(program_, problem(inputs, outputs), launch);
  }

  static RowArithmeticProblem problem(Tensors inputs, Tensors outputs) {
    RowArithmeticProblem found{inputs[0].shape[0] * inputs[0].shape[1], {}, {}};
    for (size_t i = 0; i < inputs.size(); ++i) found.inputs[i] = inputs[i].as<float>();
    for (size_t i = 0; i < outputs.size(); ++i) found.outputs[i] = outputs[i].as<float>();
    return found;
  }

  RowProgram program_{};
};

const Registration<RowArithmetic> kRowArithmetic("RowArithmetic",
                                                 {{"input_widths", AttributeKind::kInts},
                                                  {"output_widths", AttributeKind::kInts},
                                                  {"steps", AttributeKind::kInts},
                                                  {"constants", AttributeKind::kFloats}});

}  // namespace
}  // namespace edge3d
