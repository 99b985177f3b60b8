#include <algorithm>
#include <atomic>
#include <sstream>
#include <thread>

#include "core/error.h"
#include "core/isa.h"
#include "core/operator.h"
#include "core/variant.h"
#include "hosts/c_api/common.h"

namespace edge3d {
namespace {

Attributes parse_attributes(const OperatorEntry& entry, const char* text) {
  Attributes attributes;
  std::istringstream pairs(text);
  for (std::string pair; pairs >> pair;) {
    std::ranges::replace_if(pair, [](char c) { return c == '=' || c == ','; }, ' ');
    std::istringstream fields(pair);
    fields.imbue(std::locale::classic());
    std::string name;
    fields >> name;
    const auto spec = std::ranges::find(entry.attributes, name, &AttributeSpec::name);
    require(spec != entry.attributes.end(), entry.name, " has no attribute named ", name);
    if (spec->holds_floats()) {
      std::vector<float> values;
      for (double value = 0; !fields.eof() && fields >> value;) values.push_back(float(value));
      attributes.set_floats(name, std::move(values));
    } else {
      std::vector<int64_t> values;
      for (int64_t value = 0; !fields.eof() && fields >> value;) values.push_back(value);
      attributes.set_ints(name, std::move(values));
    }
    require(!fields.fail() && fields.eof(), name, " has a value of the wrong type");
  }
  return attributes;
}

// Tasks are coarse, so threads that live for one call cost little and leave nothing behind a fork.
class CallThreads final : public Threads {
 public:
  explicit CallThreads(int count) : count_(greater(count, 1)) {}

 private:
  void distribute(size_t tasks, Task task, void* state) const override {
    std::atomic<size_t> next = 0;
    const auto work = [&] {
      for (size_t index; (index = next++) < tasks;) task(state, index);
    };
    std::vector<std::jthread> helpers;
    for (size_t i = 1; i < lesser(count_, tasks / 2); ++i) helpers.emplace_back(work);
    work();
  }

  size_t count_;
};

struct Call {
  Call(const edge3d_operator* handle, const edge3d_tensor* given, int count)
      : op(*reinterpret_cast<const Operator*>(handle)) {
    require(0 <= count && count <= kMaxTensors, "too many inputs");
    for (int i = 0; i < count; ++i) {
      storage[i] = {nullptr, DType(given[i].type), given[i].rank, {}};
      std::ranges::copy(given[i].shape, storage[i].shape);
    }
    inputs = {storage, size_t(count)};
    outputs = {storage + count, op.outputs().size()};
    op.infer(inputs, outputs);
  }

  template <class Device>
  void run(void* const* buffers, const Device& device) {
    for (size_t i = 0; i < inputs.size() + outputs.size(); ++i) storage[i].data = buffers[i];
    op.run(inputs, outputs, device);
  }

  const Operator& op;
  Tensor storage[2 * kMaxTensors];
  Tensors inputs;
  std::span<Tensor> outputs;
};

}  // namespace
}  // namespace edge3d

using namespace edge3d;

const char* edge3d_create(const char* name, const char* attributes, edge3d_operator** created) {
  return guarded([&] {
    const OperatorEntry& entry = find_operator(name);
    Operator* op = entry.create(parse_attributes(entry, attributes)).release();
    *created = reinterpret_cast<edge3d_operator*>(op);
  });
}

void edge3d_destroy(edge3d_operator* op) { delete reinterpret_cast<Operator*>(op); }

int edge3d_output_count(const edge3d_operator* op) {
  return int(reinterpret_cast<const Operator*>(op)->outputs().size());
}

void edge3d_output_rule(const edge3d_operator* op, int output, edge3d_shape_rule* rule) {
  const OutputSpec& spec = reinterpret_cast<const Operator*>(op)->outputs()[output];
  *rule = {int32_t(spec.type), 0, {}};
  for (const auto& [input, axis, add, divide, factor] : spec.shape)
    rule->extents[rule->rank++] = {input, axis, add, divide, factor};
}

const char* edge3d_infer(const edge3d_operator* op, const edge3d_tensor* inputs, int input_count,
                         edge3d_tensor* outputs, size_t* workspace_bytes) {
  return guarded([&] {
    const Call call(op, inputs, input_count);
    std::ranges::transform(call.outputs, outputs, described);
    *workspace_bytes = call.op.cuda_workspace(call.inputs);
  });
}

const char* edge3d_run_cpu(const edge3d_operator* op, const edge3d_tensor* inputs, int input_count,
                           void* const* buffers, int threads) {
  return guarded([&] { Call(op, inputs, input_count).run(buffers, CallThreads(threads)); });
}

const char* edge3d_run_cuda(const edge3d_operator* op, const edge3d_tensor* inputs, int input_count,
                            void* const* buffers, void* workspace, void* stream) {
  return guarded(
      [&] { Call(op, inputs, input_count).run(buffers, CudaLaunch{stream, workspace}); });
}

int edge3d_has_cuda() { return kWithCuda; }

const char* edge3d_supported_isa(int index) {
  return size_t(index) < supported_isas().size() ? name_of(supported_isas()[index]) : nullptr;
}

const char* edge3d_active_isa(const char** name) {
  return guarded([&] { *name = name_of(active_isa()); });
}

const char* edge3d_select_isa(const char* name) {
  return guarded([&] { select_isa(name); });
}

const char* edge3d_select_variant(const char* name) {
  return guarded([&] { select_variant(name); });
}
