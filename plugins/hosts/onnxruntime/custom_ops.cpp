// Registers every operator in the table with ONNX Runtime, for its CPU and CUDA providers.
#include <deque>

#include "core/error.h"
#include "core/operator.h"
#include "hosts/onnxruntime/host.h"

namespace edge3d::ort {
namespace {

class SessionThreads final : public Threads {
 public:
  SessionThreads(Host host, Context context) : host_(host), context_(context) {}

 private:
  void distribute(size_t count, Task task, void* state) const override {
    host_.call<KernelContext_ParallelFor>(context_, task, count, 0, state);
  }

  Host host_;
  Context context_;
};

// One value or a list of them. Empty if the node has neither.
template <class T, class GetOne, class GetList>
std::vector<T> read_values(Host host, const OrtKernelInfo* info, const char* name) {
  if (T value; host.succeeds<GetOne>(info, name, &value)) return {value};
  size_t count = 0;
  if (!host.succeeds<GetList>(info, name, nullptr, &count)) return {};
  std::vector<T> values(count);
  host.call<GetList>(info, name, values.data(), &count);
  return values;
}

Attributes read_attributes(Host host, const OperatorEntry& entry, const OrtKernelInfo* info) {
  Attributes attributes;
  for (const AttributeSpec& spec : entry.attributes) {
    if (spec.holds_floats()) {
      attributes.set_floats(
          spec.name,
          read_values<float, KernelInfoGetAttribute_float, KernelInfoGetAttributeArray_float>(
              host, info, spec.name));
      continue;
    }
    auto values =
        read_values<int64_t, KernelInfoGetAttribute_int64, KernelInfoGetAttributeArray_int64>(
            host, info, spec.name);
    if (!values.empty()) attributes.set_ints(spec.name, std::move(values));
  }
  return attributes;
}

struct Kernel {
  Host host;
  const char* name;
  bool on_cuda;
  std::unique_ptr<Operator> op;

  void compute(OrtKernelContext* context) const {
    const auto input_count = host.get<KernelContext_GetInputCount, size_t>(context);
    const auto output_count = host.get<KernelContext_GetOutputCount, size_t>(context);
    require(input_count <= kMaxTensors && output_count <= kMaxTensors, "too many tensors");
    Tensor storage[2 * kMaxTensors];
    const std::span inputs(storage, input_count), outputs(storage + input_count, output_count);
    for (size_t i = 0; i < input_count; ++i) {
      inputs[i] = view(host.get<KernelContext_GetInput, const OrtValue*>(context, i));
    }
    op->infer(inputs, outputs);

    OrtValue* value = nullptr;
    for (size_t i = 0; i < output_count; ++i) {
      value = host.get<KernelContext_GetOutput, OrtValue*>(context, i, outputs[i].shape,
                                                           outputs[i].rank);
      // The graph, not the operator, decides an output's type, and so its size.
      const Tensor allocated = view(value);
      require(allocated.type == outputs[i].type, "the graph declares the wrong type for output ",
              i);
      outputs[i].data = allocated.data;
    }
    if (on_cuda) return launch(context, inputs, outputs, value);
    op->run(inputs, outputs, SessionThreads(host, context));
  }

  Tensor view(const OrtValue* value) const {
    require(value, "an input or output is missing");
    const auto info = host.owning<ReleaseTensorTypeAndShapeInfo>(
        host.get<GetTensorTypeAndShape, OrtTensorTypeAndShapeInfo*>(value));
    Tensor tensor;
    tensor.type = DType(host.get<GetTensorElementType, int>(info.get()));
    tensor.rank = int(host.get<GetDimensionsCount, size_t>(info.get()));
    require(tensor.rank <= kMaxRank, "a tensor has too many axes");
    host.call<GetDimensions>(info.get(), tensor.shape, tensor.rank);
    tensor.data = host.get<GetTensorMutableData, void*>(const_cast<OrtValue*>(value));
    return tensor;
  }

  // The workspace comes from the allocator of an output. It goes back while the kernel is still
  // queued, which is safe as long as runs share one stream.
  void launch(Context context, Tensors inputs, Tensors outputs, const OrtValue* output) const {
    void* stream = host.get<KernelContext_GetGPUComputeStream, void*>(context);
    const size_t bytes = op->cuda_workspace(inputs);
    if (!bytes) return op->run(inputs, outputs, CudaLaunch{stream, nullptr});
    const auto memory = host.get<GetTensorMemoryInfo, const OrtMemoryInfo*>(output);
    const auto allocator = host.owning<ReleaseAllocator>(
        host.get<KernelContext_GetAllocator, OrtAllocator*>(context, memory));
    const auto free = [&](void* data) { host.succeeds<AllocatorFree>(allocator.get(), data); };
    const std::unique_ptr<void, decltype(free)> workspace(
        host.get<AllocatorAlloc, void*>(allocator.get(), bytes), free);
    op->run(inputs, outputs, CudaLaunch{stream, workspace.get()});
  }
};

// One variadic input and output of mixed types fits every operator, on every version.
struct Schema : CustomOp {
  Schema(const OperatorEntry& entry, bool on_cuda) : CustomOp{}, entry(entry), on_cuda(on_cuda) {
    version = kApiVersion;
    GetName = [](const CustomOp* op) { return self(op).entry.name; };
    GetExecutionProviderType = [](const CustomOp* op) {
      return self(op).on_cuda ? "CUDAExecutionProvider" : +"CPUExecutionProvider";
    };
    GetInputTypeCount = GetOutputTypeCount = [](const CustomOp*) { return size_t{1}; };
    GetInputType = GetOutputType = [](const CustomOp*, size_t) { return kUndefinedType; };
    GetInputCharacteristic =
        GetOutputCharacteristic = [](const CustomOp*, size_t) { return kVariadic; };
    GetInputMemoryType = [](const CustomOp*, size_t) { return kDefaultMemory; };
    GetVariadicInputMinArity = GetVariadicOutputMinArity = [](const CustomOp*) { return 1; };
    GetVariadicInputHomogeneity = GetVariadicOutputHomogeneity = [](const CustomOp*) { return 0; };
    GetStartVersion = GetEndVersion = [](const CustomOp*) { return 1; };
    CreateKernelV2 = [](const CustomOp* op, Api api, const OrtKernelInfo* info, void** kernel) {
      const Host host(api);
      const OperatorEntry& entry = self(op).entry;
      return host.guarded(entry.name, [&] {
        *kernel = new Kernel{host, entry.name, self(op).on_cuda,
                             entry.create(read_attributes(host, entry, info))};
      });
    };
    KernelComputeV2 = [](void* state, OrtKernelContext* context) {
      const auto& kernel = *static_cast<const Kernel*>(state);
      return kernel.host.guarded(kernel.name, [&] { kernel.compute(context); });
    };
    KernelDestroy = [](void* state) { delete static_cast<Kernel*>(state); };
  }

  static const Schema& self(const CustomOp* op) { return *static_cast<const Schema*>(op); }

  const OperatorEntry& entry;
  bool on_cuda;
};

// Sessions keep pointers into the domain, so it lives as long as the process.
OrtCustomOpDomain* create_domain(Host host) {
  static std::deque<Schema> schemas;
  auto* domain = host.get<CreateCustomOpDomain, OrtCustomOpDomain*>("edge3d");
  for (const OperatorEntry& entry : operator_table()) {
    host.call<CustomOpDomain_Add>(domain, &schemas.emplace_back(entry, false));
    if (kWithCuda) host.call<CustomOpDomain_Add>(domain, &schemas.emplace_back(entry, true));
  }
  return domain;
}

}  // namespace

extern "C" __attribute__((visibility("default"))) OrtStatus* RegisterCustomOps(
    OrtSessionOptions* options, const ApiBase* base) {
  const Api api = base->GetApi(kApiVersion);
  const Host host(api ? api : base->GetApi(1));
  return host.guarded("library", [&] {
    require(api, "ONNX Runtime ", base->GetVersionString(), " is too old: install 1.17 or later");
    static OrtCustomOpDomain* const domain = create_domain(host);
    host.call<AddCustomOpDomain>(options, domain);
  });
}

}  // namespace edge3d::ort
