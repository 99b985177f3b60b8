#include "core/operator.h"

#include <algorithm>

#include "core/error.h"
#include "core/shapes.h"

namespace edge3d {
namespace {

// Kernels index one batch item with 32 bits.
constexpr double kMaxItemSize = 1 << 30;

std::vector<OperatorEntry>& table() {
  static std::vector<OperatorEntry> entries;
  return entries;
}

std::string describe(DType type, std::span<const int64_t> shape) {
  std::string text = type == DType::kFloat   ? "float32 ["
                     : type == DType::kInt32 ? "int32 ["
                     : type == DType::kInt64 ? "int64 ["
                                             : "another type [";
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    text += axis ? ", " : "";
    text += shape[axis] == kAny ? "*" : std::to_string(shape[axis]);
  }
  return text + "]";
}

void check_item_size(const Tensor& tensor, const char* name) {
  double size = 1;
  for (int axis = 1; axis < tensor.rank; ++axis) size *= double(tensor.shape[axis]);
  require(size <= kMaxItemSize && tensor.shape[0] <= kMaxItemSize, name,
          " is too large: the limit is 2^30 values for each batch item");
}

void check_input(const InputSpec& spec, const Tensor& tensor) {
  require(0 <= tensor.rank && tensor.rank <= kMaxRank, spec.name, " has too many axes");
  const std::span<const int64_t> shape(tensor.shape, tensor.rank);
  const auto fits = [](int64_t wanted, int64_t size) {
    return wanted == kAny ? size >= 0 : size == wanted;
  };
  if (tensor.type != spec.type || !std::ranges::equal(spec.shape, shape, fits)) {
    fail(spec.name, " must be ", describe(spec.type, spec.shape), ", not ",
         describe(tensor.type, shape));
  }
  require(!spec.max_rows || (1 <= shape[1] && shape[1] <= spec.max_rows), spec.name,
          " must have from 1 to ", spec.max_rows, " rows in each batch item, not ",
          tensor.shape[1]);
  check_item_size(tensor, spec.name);
}

bool is_empty(Tensors outputs) { return outputs[0].size() == 0; }

}  // namespace

Extent Extent::of(int input, int axis, int64_t add, int64_t divide) {
  Extent extent(add);
  extent.input = input;
  extent.axis = axis;
  extent.divide = divide;
  return extent;
}

Extent Extent::times(int64_t by) const {
  Extent extent = *this;
  extent.factor *= by;
  return extent;
}

void Operator::check_counts(size_t inputs, size_t outputs) const {
  require(inputs == inputs_.size() && outputs == outputs_.size(), "expected ", inputs_.size(),
          " inputs and ", outputs_.size(), " outputs, not ", inputs, " and ", outputs);
}

void Operator::infer(Tensors inputs, std::span<Tensor> outputs) const {
  check_counts(inputs.size(), outputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) check_input(inputs_[i], inputs[i]);
  check(inputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    apply_rule(outputs_[i], inputs, outputs[i]);
    check_item_size(outputs[i], "the output");
  }
}

void Operator::run(Tensors inputs, Tensors outputs, const Threads& threads) const {
  if (!is_empty(outputs)) run_cpu(inputs, outputs, threads);
}

void Operator::run(Tensors inputs, Tensors outputs, const CudaLaunch& launch) const {
  require(kWithCuda, "edge3d was compiled without CUDA: put nvcc on the PATH and reinstall it");
  if (!is_empty(outputs)) run_cuda(inputs, outputs, launch);
}

void require_same_size(Tensors inputs, int axis, std::initializer_list<int> which,
                       const char* what) {
  const int64_t size = inputs[*which.begin()].shape[axis];
  for (const int input : which) {
    require(inputs[input].shape[axis] == size, "the inputs differ in their ", what, ": ", size,
            " and ", inputs[input].shape[axis]);
  }
}

const std::vector<OperatorEntry>& operator_table() { return table(); }

void add_operator(OperatorEntry entry) { table().push_back(std::move(entry)); }

const OperatorEntry& find_operator(std::string_view name) {
  for (const OperatorEntry& entry : table()) {
    if (name == entry.name) return entry;
  }
  fail("this version of edge3d has no operator named ", name);
}

}  // namespace edge3d
