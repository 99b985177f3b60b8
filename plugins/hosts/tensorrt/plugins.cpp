// Every operator in the table as an IPluginV3, for TensorRT 10.3 to 11. The library does not link
// to libnvinfer, and plugins own no device memory: weights are constant inputs.
#include <NvInferRuntime.h>

#include <algorithm>
#include <cstdio>
#include <deque>

#include "core/error.h"
#include "core/operator.h"

namespace edge3d {
namespace {

namespace trt = nvinfer1;

constexpr const char* kNamespace = "edge3d";
constexpr const char* kVersion = "1";

// TensorRT gives a plugin no logger whose interface holds across versions.
template <class Body>
int32_t guarded(const char* name, const Body& body) noexcept {
  try {
    body();
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "edge3d %s: %s\n", name, error.what());
    return 1;
  }
}

trt::DataType to_tensorrt(DType type) {
  return type == DType::kFloat   ? trt::DataType::kFLOAT
         : type == DType::kInt32 ? trt::DataType::kINT32
                                 : trt::DataType::kINT64;
}

Tensor view(trt::DataType type, const trt::Dims& dims, const void* data = nullptr) {
  Tensor tensor{const_cast<void*>(data), DType{}, dims.nbDims, {}};
  for (const DType ours : {DType::kFloat, DType::kInt32, DType::kInt64}) {
    if (type == to_tensorrt(ours)) tensor.type = ours;
  }
  std::copy_n(dims.d, clamped(dims.nbDims, 0, kMaxRank), tensor.shape);
  return tensor;
}

// The parser frees its fields after createPlugin, and a plan stores them and hands them back.
class Fields {
 public:
  Fields(const OperatorEntry& entry, const trt::PluginFieldCollection* given) {
    for (int i = 0; given && i < given->nbFields; ++i) {
      const trt::PluginField& field = given->fields[i];
      const auto spec =
          std::ranges::find(entry.attributes, std::string_view(field.name), &AttributeSpec::name);
      if (spec != entry.attributes.end() && field.data && field.length > 0) add(spec->name, field);
    }
    collection_.nbFields = int32_t(fields_.size());
    collection_.fields = fields_.data();
  }

  const Attributes& attributes() const { return attributes_; }
  const trt::PluginFieldCollection* collection() const { return &collection_; }

 private:
  void add(const char* name, const trt::PluginField& field) {
    const bool is_float = field.type == trt::PluginFieldType::kFLOAT32;
    require(is_float || field.type == trt::PluginFieldType::kINT32, name,
            " must be int32 or float32");
    std::vector<int32_t>& words = storage_.emplace_back(field.length);
    std::memcpy(words.data(), field.data, words.size() * sizeof(int32_t));
    fields_.emplace_back(name, words.data(), field.type, field.length);
    if (!is_float) return attributes_.set_ints(name, {words.begin(), words.end()});
    const auto* reals = static_cast<const float*>(field.data);
    attributes_.set_floats(name, {reals, reals + field.length});
  }

  Attributes attributes_;
  std::deque<std::vector<int32_t>> storage_;
  std::vector<trt::PluginField> fields_;
  trt::PluginFieldCollection collection_{};
};

struct Node {
  Node(const OperatorEntry& entry, const trt::PluginFieldCollection* given)
      : name(entry.name), fields(entry, given), op(entry.create(fields.attributes())) {}

  const char* name;
  Fields fields;
  std::unique_ptr<Operator> op;
};

class Plugin final : public trt::IPluginV3,
                     public trt::IPluginV3OneCore,
                     public trt::IPluginV3OneBuild,
                     public trt::IPluginV3OneRuntime {
 public:
  explicit Plugin(std::shared_ptr<const Node> node) : node_(std::move(node)), op_(*node_->op) {}

  trt::IPluginCapability* getCapabilityInterface(trt::PluginCapabilityType type) noexcept override {
    if (type == trt::PluginCapabilityType::kBUILD)
      return static_cast<trt::IPluginV3OneBuild*>(this);
    if (type == trt::PluginCapabilityType::kRUNTIME)
      return static_cast<trt::IPluginV3OneRuntime*>(this);
    return static_cast<trt::IPluginV3OneCore*>(this);
  }

  trt::IPluginV3* clone() noexcept override { return new (std::nothrow) Plugin(node_); }
  trt::IPluginV3* attachToContext(trt::IPluginResourceContext*) noexcept override {
    return clone();
  }

  const char* getPluginName() const noexcept override { return node_->name; }
  const char* getPluginVersion() const noexcept override { return kVersion; }
  const char* getPluginNamespace() const noexcept override { return kNamespace; }
  int32_t getNbOutputs() const noexcept override { return int32_t(op_.outputs().size()); }
  const trt::PluginFieldCollection* getFieldsToSerialize() noexcept override {
    return node_->fields.collection();
  }

  int32_t getOutputDataTypes(trt::DataType* types, int32_t output_count, const trt::DataType*,
                             int32_t input_count) const noexcept override {
    return guarded(node_->name, [&] {
      op_.check_counts(input_count, output_count);
      for (const OutputSpec& output : op_.outputs()) *types++ = to_tensorrt(output.type);
    });
  }

  int32_t getOutputShapes(const trt::DimsExprs* inputs, int32_t input_count, const trt::DimsExprs*,
                          int32_t, trt::DimsExprs* outputs, int32_t output_count,
                          trt::IExprBuilder& builder) noexcept override {
    return guarded(node_->name, [&] {
      op_.check_counts(input_count, output_count);
      for (int i = 0; i < output_count; ++i) {
        outputs[i].nbDims = 0;
        for (const Extent& extent : op_.outputs()[i].shape) {
          outputs[i].d[outputs[i].nbDims++] = expression(extent, inputs, builder);
        }
      }
    });
  }

  bool supportsFormatCombination(int32_t position, const trt::DynamicPluginTensorDesc* tensors,
                                 int32_t input_count, int32_t output_count) noexcept override {
    if (guarded(node_->name, [&] { op_.check_counts(input_count, output_count); })) return false;
    const DType wanted = position < input_count ? op_.inputs()[position].type
                                                : op_.outputs()[position - input_count].type;
    const trt::PluginTensorDesc& tensor = tensors[position].desc;
    return tensor.format == trt::TensorFormat::kLINEAR && tensor.type == to_tensorrt(wanted);
  }

  // Shapes may still be open here. They are checked as they become known.
  int32_t configurePlugin(const trt::DynamicPluginTensorDesc*, int32_t input_count,
                          const trt::DynamicPluginTensorDesc*,
                          int32_t output_count) noexcept override {
    return guarded(node_->name, [&] { op_.check_counts(input_count, output_count); });
  }

  size_t getWorkspaceSize(const trt::DynamicPluginTensorDesc* inputs, int32_t input_count,
                          const trt::DynamicPluginTensorDesc*, int32_t) const noexcept override {
    Tensor largest[kMaxTensors];
    const size_t count = lesser<size_t>(input_count, op_.inputs().size());
    for (size_t i = 0; i < count; ++i) largest[i] = view(inputs[i].desc.type, inputs[i].max);
    return op_.cuda_workspace({largest, op_.inputs().size()});
  }

  int32_t onShapeChange(const trt::PluginTensorDesc* inputs, int32_t input_count,
                        const trt::PluginTensorDesc*, int32_t output_count) noexcept override {
    return guarded(node_->name, [&] {
      op_.check_counts(input_count, output_count);
      Call(op_, inputs, nullptr);
    });
  }

  int32_t enqueue(const trt::PluginTensorDesc* input_descriptions,
                  const trt::PluginTensorDesc* output_descriptions, const void* const* inputs,
                  void* const* outputs, void* workspace, cudaStream_t stream) noexcept override {
    return guarded(node_->name, [&] {
      Call call(op_, input_descriptions, inputs);
      for (size_t i = 0; i < call.outputs.size(); ++i) {
        const Tensor given = view(output_descriptions[i].type, output_descriptions[i].dims);
        require(given.type == call.outputs[i].type && given.size() == call.outputs[i].size(),
                "output ", i, " has the wrong type or size");
        call.outputs[i].data = outputs[i];
      }
      op_.run(call.inputs, call.outputs, CudaLaunch{stream, workspace});
    });
  }

 private:
  struct Call {
    Call(const Operator& op, const trt::PluginTensorDesc* descriptions, const void* const* data)
        : inputs(storage, op.inputs().size()),
          outputs(storage + inputs.size(), op.outputs().size()) {
      for (size_t i = 0; i < inputs.size(); ++i) {
        inputs[i] = view(descriptions[i].type, descriptions[i].dims, data ? data[i] : nullptr);
      }
      op.infer(inputs, outputs);
    }

    Tensor storage[2 * kMaxTensors];
    std::span<Tensor> inputs, outputs;
  };

  static const trt::IDimensionExpr* expression(const Extent& extent, const trt::DimsExprs* inputs,
                                               trt::IExprBuilder& builder) {
    if (extent.input < 0) return builder.constant(extent.add);
    require(extent.axis < inputs[extent.input].nbDims, "input ", extent.input, " has too few axes");
    const trt::IDimensionExpr* size = inputs[extent.input].d[extent.axis];
    const auto apply = [&](trt::DimensionOperation operation, int64_t operand) {
      size = builder.operation(operation, *size, *builder.constant(operand));
    };
    if (extent.add != 0) apply(trt::DimensionOperation::kSUM, extent.add);
    if (extent.divide != 1) apply(trt::DimensionOperation::kFLOOR_DIV, extent.divide);
    if (extent.factor != 1) apply(trt::DimensionOperation::kPROD, extent.factor);
    return size;
  }

  std::shared_ptr<const Node> node_;
  const Operator& op_;
};

class Creator final : public trt::IPluginCreatorV3One {
 public:
  explicit Creator(const OperatorEntry& entry) : entry_(entry) {
    for (const AttributeSpec& spec : entry.attributes) {
      const auto type =
          spec.holds_floats() ? trt::PluginFieldType::kFLOAT32 : trt::PluginFieldType::kINT32;
      fields_.emplace_back(spec.name, nullptr, type, spec.is_list() ? 0 : 1);
    }
    names_.nbFields = int32_t(fields_.size());
    names_.fields = fields_.data();
  }

  trt::IPluginV3* createPlugin(const char*, const trt::PluginFieldCollection* fields,
                               trt::TensorRTPhase) noexcept override {
    Plugin* plugin = nullptr;
    guarded(entry_.name, [&] { plugin = new Plugin(std::make_shared<Node>(entry_, fields)); });
    return plugin;
  }

  const trt::PluginFieldCollection* getFieldNames() noexcept override { return &names_; }
  const char* getPluginName() const noexcept override { return entry_.name; }
  const char* getPluginVersion() const noexcept override { return kVersion; }
  const char* getPluginNamespace() const noexcept override { return kNamespace; }

 private:
  const OperatorEntry& entry_;
  std::vector<trt::PluginField> fields_;
  trt::PluginFieldCollection names_{};
};

}  // namespace
}  // namespace edge3d

extern "C" __attribute__((visibility("default"))) nvinfer1::IPluginCreatorInterface* const*
getCreators(int32_t& count) {
  // Never freed: the registry may outlive this library's static objects.
  static const auto& creators = *[] {
    auto* list = new std::vector<nvinfer1::IPluginCreatorInterface*>;
    for (const auto& entry : edge3d::operator_table()) list->push_back(new edge3d::Creator(entry));
    return list;
  }();
  count = int32_t(creators.size());
  return creators.data();
}

// Loading fails without this. It stays empty because ILoggerFinder's vtable changed in 11.0.
extern "C" __attribute__((visibility("default"))) void setLoggerFinder(nvinfer1::ILoggerFinder*) {}
