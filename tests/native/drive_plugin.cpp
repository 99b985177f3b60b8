// Calls a plugin's methods in the order that TensorRT does. The Python bindings cannot: there they
// are empty stand-ins that only carry documentation. The lean runtime has no builder either, and
// only a builder makes the IExprBuilder that shapes need, so this has one that evaluates at once.
#include <NvInferRuntime.h>

#include <cstring>
#include <deque>
#include <memory>
#include <vector>

#include "hosts/c_api/edge3d_ops.h"

namespace trt = nvinfer1;

extern "C" trt::IPluginCreatorInterface* const* getCreators(int32_t& count);

namespace {

struct Number final : trt::IDimensionExpr, trt::apiv::VDimensionExpr {
  explicit Number(int64_t value) : value(value) { mImpl = this; }
  bool isConstant() const override { return true; }
  int64_t getConstantValue() const override { return value; }
  bool isSizeTensor() const override { return false; }
  int64_t value;
};

int64_t value_of(const trt::IDimensionExpr* expression) {
  return static_cast<const Number*>(expression)->value;
}

struct Calculator final : trt::IExprBuilder, trt::apiv::VExprBuilder {
  Calculator() { mImpl = this; }

  const trt::IDimensionExpr* constant(int64_t value) override {
    return &numbers.emplace_back(value);
  }

  const trt::IDimensionExpr* operation(trt::DimensionOperation op, const trt::IDimensionExpr& first,
                                       const trt::IDimensionExpr& second) override {
    const int64_t a = value_of(&first), b = value_of(&second);
    if (op == trt::DimensionOperation::kSUM) return constant(a + b);
    if (op == trt::DimensionOperation::kPROD) return constant(a * b);
    return op == trt::DimensionOperation::kFLOOR_DIV ? constant(a / b) : nullptr;
  }

  const trt::IDimensionExpr* declareSizeTensor(int32_t, const trt::IDimensionExpr&,
                                               const trt::IDimensionExpr&) override {
    return nullptr;
  }

  std::deque<Number> numbers;
};

// While it builds, TensorRT leaves a dynamic axis at -1 and gives only its range.
trt::DynamicPluginTensorDesc describe(const edge3d_tensor& tensor) {
  trt::DynamicPluginTensorDesc description{};
  description.desc.type = trt::DataType(tensor.type);
  description.desc.format = trt::TensorFormat::kLINEAR;
  description.max.nbDims = description.desc.dims.nbDims = tensor.rank;
  for (int axis = 0; axis < tensor.rank; ++axis) {
    description.max.d[axis] = tensor.shape[axis];
    description.desc.dims.d[axis] = -1;
  }
  description.min = description.opt = description.max;
  return description;
}

bool takes_only_its_own_formats(trt::IPluginV3OneBuild& build,
                                std::vector<trt::DynamicPluginTensorDesc> tensors, int inputs) {
  const int outputs = int(tensors.size()) - inputs;
  for (int position = 0; position < int(tensors.size()); ++position) {
    // Only positions up to this one may be read, and the sanitizer guards the rest.
    std::vector<trt::DynamicPluginTensorDesc> known(tensors.begin(),
                                                    tensors.begin() + position + 1);
    const auto supported = [&] {
      return build.supportsFormatCombination(position, known.data(), inputs, outputs);
    };
    if (!supported()) return false;
    known.back().desc.format = trt::TensorFormat::kCHW32;
    if (supported()) return false;
    known.back() = tensors[position];
    known.back().desc.type = trt::DataType::kHALF;
    if (supported()) return false;
  }
  return true;
}

using Plugin = std::unique_ptr<trt::IPluginV3>;

Plugin create(const char* name, const trt::PluginFieldCollection* fields,
              trt::TensorRTPhase phase) {
  int32_t count = 0;
  auto* const* creators = getCreators(count);
  for (int i = 0; i < count; ++i) {
    auto* creator = static_cast<trt::IPluginCreatorV3One*>(creators[i]);
    if (!std::strcmp(creator->getPluginName(), name))
      return Plugin(creator->createPlugin(name, fields, phase));
  }
  return nullptr;
}

trt::IPluginV3OneRuntime& runtime_of(const Plugin& plugin) {
  return *static_cast<trt::IPluginV3OneRuntime*>(
      plugin->getCapabilityInterface(trt::PluginCapabilityType::kRUNTIME));
}

}  // namespace

// Types are numbered as in nvinfer1::DataType. Returns the output count, or minus the failed step.
extern "C" __attribute__((visibility("default"))) int drive_build_phase(
    const char* name, const trt::PluginField* fields, int field_count, const edge3d_tensor* inputs,
    int input_count, edge3d_tensor* outputs, size_t* workspace_bytes) {
  const trt::PluginFieldCollection collection{field_count, fields};
  Plugin plugin = create(name, &collection, trt::TensorRTPhase::kBUILD);
  if (!plugin) return -1;
  plugin.reset(plugin->clone());
  auto& build = *static_cast<trt::IPluginV3OneBuild*>(
      plugin->getCapabilityInterface(trt::PluginCapabilityType::kBUILD));
  const int output_count = build.getNbOutputs();

  Calculator calculator;
  std::vector<trt::DataType> input_types, output_types(output_count);
  std::vector<trt::DimsExprs> input_shapes(input_count), output_shapes(output_count);
  std::vector<trt::DynamicPluginTensorDesc> tensors;
  for (int i = 0; i < input_count; ++i) {
    input_types.push_back(trt::DataType(inputs[i].type));
    input_shapes[i].nbDims = inputs[i].rank;
    for (int axis = 0; axis < inputs[i].rank; ++axis)
      input_shapes[i].d[axis] = calculator.constant(inputs[i].shape[axis]);
    tensors.push_back(describe(inputs[i]));
  }
  if (build.getOutputDataTypes(output_types.data(), output_count, input_types.data(), input_count))
    return -2;
  if (build.getOutputShapes(input_shapes.data(), input_count, nullptr, 0, output_shapes.data(),
                            output_count, calculator))
    return -3;
  for (int i = 0; i < output_count; ++i) {
    outputs[i] = {int32_t(output_types[i]), output_shapes[i].nbDims, {}};
    for (int axis = 0; axis < outputs[i].rank; ++axis)
      outputs[i].shape[axis] = value_of(output_shapes[i].d[axis]);
    tensors.push_back(describe(outputs[i]));
  }
  if (!takes_only_its_own_formats(build, tensors, input_count)) return -4;
  if (build.configurePlugin(tensors.data(), input_count, tensors.data() + input_count,
                            output_count))
    return -5;
  *workspace_bytes = build.getWorkspaceSize(tensors.data(), input_count,
                                            tensors.data() + input_count, output_count);
  return output_count;
}

// `tensors` and `buffers` are the inputs and then the outputs. Returns zero, or minus the failed
// step.
extern "C" __attribute__((visibility("default"))) int drive_run_phase(
    const char* name, const trt::PluginField* fields, int field_count, const edge3d_tensor* tensors,
    int input_count, int output_count, void* const* buffers, void* workspace) {
  const trt::PluginFieldCollection collection{field_count, fields};
  Plugin plugin = create(name, &collection, trt::TensorRTPhase::kBUILD);
  if (!plugin) return -1;
  // Each plugin is deleted once the next exists, so the sanitizer sees any pointer that is kept.
  plugin = create(name, runtime_of(plugin).getFieldsToSerialize(), trt::TensorRTPhase::kRUNTIME);
  if (!plugin) return -2;
  plugin.reset(runtime_of(plugin).attachToContext(nullptr));

  std::vector<trt::PluginTensorDesc> descriptions;
  for (int i = 0; i < input_count + output_count; ++i) {
    const trt::DynamicPluginTensorDesc described = describe(tensors[i]);
    descriptions.emplace_back(described.desc).dims = described.max;
  }
  const trt::PluginTensorDesc *inputs = descriptions.data(), *outputs = inputs + input_count;
  if (runtime_of(plugin).onShapeChange(inputs, input_count, outputs, output_count)) return -3;
  return runtime_of(plugin).enqueue(inputs, outputs, buffers, buffers + input_count, workspace,
                                    nullptr)
             ? -4
             : 0;
}
