// What a host adapter knows about an operator. No adapter names one: they all walk the table.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "core/attributes.h"
#include "core/tensor.h"
#include "core/threads.h"

namespace edge3d {

#ifdef EDGE3D_WITH_CUDA
constexpr bool kWithCuda = true;
#else
constexpr bool kWithCuda = false;
#endif

constexpr int64_t kAny = -1;
constexpr int kMaxPoints = 1 << 26;  // In one cloud.

struct InputSpec {
  const char* name;
  DType type;
  std::vector<int64_t> shape;  // kAny where the operator takes any size.
  int64_t max_rows = 0;        // If set, axis 1 must have from one to this many entries.
};

inline InputSpec cloud_input(const char* name, int64_t width = 3) {
  return {name, DType::kFloat, {kAny, kAny, width}, kMaxPoints};
}

// One axis of an output: a constant, or floor((an input's axis + add) / divide) * factor. TensorRT
// needs shapes as expressions, so operators state this rule instead of computing numbers.
struct Extent {
  Extent(int64_t constant) : add(constant) {}
  static Extent of(int input, int axis, int64_t add = 0, int64_t divide = 1);
  Extent times(int64_t by) const;

  int input = -1;
  int axis = 0;
  int64_t add = 0;
  int64_t divide = 1;
  int64_t factor = 1;
};

struct OutputSpec {
  DType type;
  std::vector<Extent> shape;
};

struct CudaLaunch {
  void* stream;
  void* workspace;  // At least cuda_workspace() bytes, aligned to 256.
};

// Immutable once built, and owning no tensor, so any number of threads and streams can share one.
class Operator {
 public:
  virtual ~Operator() = default;

  const std::vector<InputSpec>& inputs() const { return inputs_; }
  const std::vector<OutputSpec>& outputs() const { return outputs_; }

  void check_counts(size_t inputs, size_t outputs) const;

  // Checks the inputs' types and shapes, and fills in the outputs'. Reads no data.
  void infer(Tensors inputs, std::span<Tensor> outputs) const;

  // Enough for these shapes and for every smaller one.
  virtual size_t cuda_workspace(Tensors /*inputs*/) const { return 0; }

  // Both take tensors that infer() has accepted.
  void run(Tensors inputs, Tensors outputs, const Threads& threads) const;
  void run(Tensors inputs, Tensors outputs, const CudaLaunch& launch) const;

 protected:
  // For what the input specs cannot say.
  virtual void check(Tensors /*inputs*/) const {}
  virtual void run_cpu(Tensors inputs, Tensors outputs, const Threads& threads) const = 0;
  virtual void run_cuda(Tensors inputs, Tensors outputs, const CudaLaunch& launch) const = 0;

  std::vector<InputSpec> inputs_;
  std::vector<OutputSpec> outputs_;
};

struct OperatorEntry {
  const char* name;
  std::vector<AttributeSpec> attributes;
  std::unique_ptr<Operator> (*create)(const Attributes&);
};

// The operators that are linked into this library.
const std::vector<OperatorEntry>& operator_table();
void add_operator(OperatorEntry entry);
const OperatorEntry& find_operator(std::string_view name);

// A static instance adds an operator to the table. `Variant` goes to its constructor.
template <class Op, auto... Variant>
struct Registration {
  Registration(const char* name, std::vector<AttributeSpec> attributes) {
    add_operator({name, std::move(attributes), [](const Attributes& given) {
                    return std::unique_ptr<Operator>(new Op(given, Variant...));
                  }});
  }
};

// For check(): inputs that describe the same things must agree on how many there are.
void require_same_size(Tensors inputs, int axis, std::initializer_list<int> which,
                       const char* what);

}  // namespace edge3d
