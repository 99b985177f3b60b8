#pragma once

#include <cmath>

#include "core/isa.h"
#include "core/operator.h"

namespace edge3d {

// The same short program on every row of some tables, [batch, rows, width]. Step i makes value i.
struct RowProgram {
  static constexpr int kMaxSteps = 256, kMaxWidth = 255;

  // As in edge3d/ops/row_arithmetic.py.
  enum Kind : uint8_t {
    kLoad,      // Of input a, column b.
    kStore,     // Value c, to column b of output a.
    kConstant,  // Number a.
    kAbs,       // From here on, a, b and c are earlier values.
    kNegate,
    kFloor,
    kSqrt,
    kExp,
    kLog,
    kSin,
    kCos,
    kAtan,
    kSigmoid,
    kAdd,
    kSubtract,
    kMultiply,
    kDivide,
    kLess,    // 1 or 0.
    kSelect,  // b unless a is 0, and then c.
  };

  struct Step {
    Kind kind;
    uint8_t a, b, c;
  };

  int step_count;
  Step steps[kMaxSteps];
  float constants[kMaxSteps];
  int input_widths[kMaxTensors], output_widths[kMaxTensors];
};

struct RowArithmeticProblem {
  int64_t rows;  // Of the whole batch.
  const float* inputs[kMaxTensors];
  float* outputs[kMaxTensors];
};

// Calls use(function) with an arithmetic step's function of three values.
template <class Use>
EDGE3D_SHARED void with_function(RowProgram::Kind kind, const Use& use) {
  switch (kind) {
    case RowProgram::kAbs:
      return use([](float a, float, float) { return fabsf(a); });
    case RowProgram::kNegate:
      return use([](float a, float, float) { return -a; });
    case RowProgram::kFloor:
      return use([](float a, float, float) { return floorf(a); });
    case RowProgram::kSqrt:
      return use([](float a, float, float) { return sqrtf(a); });
    case RowProgram::kExp:
      return use([](float a, float, float) { return expf(a); });
    case RowProgram::kLog:
      return use([](float a, float, float) { return logf(a); });
    case RowProgram::kSin:
      return use([](float a, float, float) { return sinf(a); });
    case RowProgram::kCos:
      return use([](float a, float, float) { return cosf(a); });
    case RowProgram::kAtan:
      return use([](float a, float, float) { return atanf(a); });
    case RowProgram::kSigmoid:
      return use([](float a, float, float) { return 1 / (1 + expf(-a)); });
    case RowProgram::kAdd:
      return use([](float a, float b, float) { return a + b; });
    case RowProgram::kSubtract:
      return use([](float a, float b, float) { return a - b; });
    case RowProgram::kMultiply:
      return use([](float a, float b, float) { return a * b; });
    case RowProgram::kDivide:
      return use([](float a, float b, float) { return a / b; });
    case RowProgram::kLess:
      return use([](float a, float b, float) { return a < b ? 1.0f : 0.0f; });
    default:
      return use([](float a, float b, float c) { return a != 0 ? b : c; });
  }
}

// On `count` rows from `first`, a step at a time, so that the loops over rows are vectorised.
template <int kRows>
static EDGE3D_SHARED void run_rows(const RowProgram& program, const RowArithmeticProblem& problem,
                                   int64_t first, int count, float (*values)[kRows]) {
  for (int i = 0; i < program.step_count; ++i) {
    const RowProgram::Step step = program.steps[i];
    float* __restrict made = values[i];
    if (step.kind == RowProgram::kLoad) {
      const int width = program.input_widths[step.a];
      const float* column = problem.inputs[step.a] + first * width + step.b;
      for (int row = 0; row < count; ++row) made[row] = column[row * width];
    } else if (step.kind == RowProgram::kStore) {
      const int width = program.output_widths[step.a];
      float* column = problem.outputs[step.a] + first * width + step.b;
      for (int row = 0; row < count; ++row) column[row * width] = made[row] = values[step.c][row];
    } else if (step.kind == RowProgram::kConstant) {
      for (int row = 0; row < count; ++row) made[row] = program.constants[step.a];
    } else {
      const float *a = values[step.a], *b = values[step.b], *c = values[step.c];
      with_function(step.kind, [&](auto function) {
        for (int row = 0; row < count; ++row) made[row] = function(a[row], b[row], c[row]);
      });
    }
  }
}

template <Isa>
void row_arithmetic_cpu(const RowProgram& program, const RowArithmeticProblem& problem,
                        const Threads& threads);

void row_arithmetic_cuda(const RowProgram& program, const RowArithmeticProblem& problem,
                         const CudaLaunch& launch);

}  // namespace edge3d
