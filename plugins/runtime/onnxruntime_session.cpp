#include <cstdlib>
#include <cstring>
#include <mutex>

#include "hosts/onnxruntime/host.h"
#include "runtime/libraries.h"
#include "runtime/session.h"

namespace edge3d {
namespace ort {

extern "C" OrtStatus* RegisterCustomOps(OrtSessionOptions* options, const ApiBase* base);

namespace {

constexpr size_t kMaxPorts = 64;

// ONNX Runtime reads this as it starts. Otherwise it stores a device id and sends telemetry. It is
// set as the library loads, because setenv is not safe once the program has threads.
[[maybe_unused]] const int kTelemetryOff = setenv("ORT_DISABLE_TELEMETRY", "1", /*overwrite=*/0);

// Our operators are registered with one copy of ONNX Runtime, for the whole process.
const ApiBase& api_base() {
  static const ApiBase* base = onnxruntime().function<const ApiBase*()>("OrtGetApiBase")();
  return *base;
}

Api api() {
  const Api api = api_base().GetApi(kApiVersion);
  require(api, "ONNX Runtime ", api_base().GetVersionString(),
          " is too old. Install 1.17 or later.");
  return api;
}

template <class Release, class T>
using Owned = std::unique_ptr<T, typename Release::Function>;

// One call's values, on the stack.
struct Values {
  explicit Values(Host host) : host(host) {}
  Values(const Values&) = delete;
  ~Values() {
    for (OrtValue* value : list) host.owning<ReleaseValue>(value);
  }

  Host host;
  OrtValue* list[kMaxPorts] = {};
};

class OnnxRuntimeSession final : public Session {
 public:
  OnnxRuntimeSession(const Plan& plan, int threads, bool on_cuda) : on_cuda_(on_cuda) {
    require(std::max(plan.inputs.size(), plan.outputs.size()) <= kMaxPorts,
            "an engine may have at most ", kMaxPorts, " inputs, and as many outputs");
    for (const Port& port : plan.inputs) input_names_.push_back(port.name.c_str());
    for (const Port& port : plan.outputs) output_names_.push_back(port.name.c_str());
    explained("cannot load the plan: ", [&] {
      environment_ =
          host_.owning<ReleaseEnv>(host_.get<CreateEnv, OrtEnv*>(kLogFatalOnly, "edge3d"));
      memory_ = host_.owning<ReleaseMemoryInfo>(
          host_.get<CreateCpuMemoryInfo, OrtMemoryInfo*>(kDeviceAllocator, kDefaultMemory));
      session_ = host_.owning<ReleaseSession>(host_.get<CreateSessionFromArray, OrtSession*>(
          environment_.get(), plan.bytes.data(), plan.bytes.size(), options_for(threads).get()));
    });
  }

  void run(std::span<const NamedTensor> inputs, std::vector<Output>& outputs) override {
    // Our CUDA kernels free their workspace as they return, which is safe on only one stream.
    std::unique_lock turn(mutex_, std::defer_lock);
    if (on_cuda_) turn.lock();
    explained("the engine cannot run on this input: ", [&] {
      Values given(host_), results(host_);
      for (size_t i = 0; const NamedTensor& x : inputs) {
        host_.call<CreateTensorWithDataAsOrtValue>(memory_.get(), const_cast<void*>(x.data),
                                                   byte_count(x), x.shape.data(), x.shape.size(),
                                                   int(x.type), &given.list[i++]);
      }
      host_.call<Run>(session_.get(), nullptr, input_names_.data(), given.list, inputs.size(),
                      output_names_.data(), outputs.size(), results.list);
      for (size_t i = 0; i < outputs.size(); ++i) copy_out(results.list[i], outputs[i]);
    });
  }

 private:
  template <class Body>
  void explained(const char* problem, const Body& body) const {
    try {
      body();
    } catch (const HostFailure& failure) {
      fail(problem, host_.message_of(failure));
    }
  }

  Owned<ReleaseSessionOptions, OrtSessionOptions> options_for(int threads) const {
    auto options =
        host_.owning<ReleaseSessionOptions>(host_.get<CreateSessionOptions, OrtSessionOptions*>());
    host_.call<SetIntraOpNumThreads>(options.get(), threads);
    host_.call<SetSessionLogSeverityLevel>(options.get(), kLogFatalOnly);  // Callers get failures.
    if (OrtStatus* status = RegisterCustomOps(options.get(), &api_base()))
      throw HostFailure{status};
    if (on_cuda_) add_cuda(options.get());
    return options;
  }

  void add_cuda(OrtSessionOptions* options) const {
    explained("this plan needs onnxruntime-gpu, with its CUDA and cuDNN, and a GPU: ", [&] {
      const auto cuda = host_.owning<ReleaseCUDAProviderOptions>(
          host_.get<CreateCUDAProviderOptions, CudaOptions>());
      const char *key = "use_tf32", *value = "0";  // The plan was checked in float32.
      host_.call<UpdateCUDAProviderOptions>(cuda.get(), &key, &value, 1);
      host_.call<SessionOptionsAppendExecutionProvider_CUDA_V2>(options, cuda.get());
    });
  }

  void copy_out(OrtValue* value, Output& output) const {
    const auto info = host_.owning<ReleaseTensorTypeAndShapeInfo>(
        host_.get<GetTensorTypeAndShape, OrtTensorTypeAndShapeInfo*>(value));
    require(host_.get<GetTensorElementType, int>(info.get()) == int(output.type), output.name,
            " is not of the type that the plan states");
    output.shape.resize(host_.get<GetDimensionsCount, size_t>(info.get()));
    host_.call<GetDimensions>(info.get(), output.shape.data(), output.shape.size());
    if (const auto room = room_in(output); !room.empty())
      std::memcpy(room.data(), host_.get<GetTensorMutableData, void*>(value), room.size());
  }

  const Host host_{api()};
  const bool on_cuda_;
  std::mutex mutex_;
  std::vector<const char*> input_names_, output_names_;
  // The first must outlive the others.
  Owned<ReleaseEnv, OrtEnv> environment_{nullptr, nullptr};
  Owned<ReleaseMemoryInfo, OrtMemoryInfo> memory_{nullptr, nullptr};
  Owned<ReleaseSession, OrtSession> session_{nullptr, nullptr};
};

}  // namespace
}  // namespace ort

std::unique_ptr<Session> open_onnxruntime(const Plan& plan, int threads, bool on_cuda) {
  return std::make_unique<ort::OnnxRuntimeSession>(plan, threads, on_cuda);
}

}  // namespace edge3d
