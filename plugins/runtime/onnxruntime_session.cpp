#include <onnxruntime_cxx_api.h>

#include <cstdlib>
#include <cstring>
#include <optional>

#include "core/error.h"
#include "runtime/session.h"

extern "C" OrtStatus* RegisterCustomOps(OrtSessionOptions* options, const OrtApiBase* base);

namespace edge3d {
namespace {

constexpr size_t kMaxOutputs = 16;

// ONNX Runtime reads this as it starts. Otherwise it stores a device id and sends telemetry. It is
// set as the library loads, because setenv is not safe once the program has threads.
[[maybe_unused]] const int kTelemetryOff = setenv("ORT_DISABLE_TELEMETRY", "1", /*overwrite=*/0);

Ort::SessionOptions options_for(const Plan& plan, int threads) {
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(threads);
  options.SetLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL);  // Failures go to the caller.
  Ort::ThrowOnError(RegisterCustomOps(options, OrtGetApiBase()));
  require(plan.outputs.size() <= kMaxOutputs, "an engine may have at most ", kMaxOutputs,
          " outputs");
  return options;
}

// ONNX Runtime's own C++ wrappers return vectors, so the frame's path uses its C calls.
class OnnxRuntimeSession final : public Session {
 public:
  OnnxRuntimeSession(const Plan& plan, int threads)
      : plan_(plan),
        session_(environment_, plan.bytes.data(), plan.bytes.size(), options_for(plan, threads)) {
    for (const Port& port : plan.outputs) output_names_.push_back(port.name.c_str());
  }

  void run(const float* input, const Shape& shape, std::vector<Output>& outputs) override {
    const Ort::Value tensor =
        Ort::Value::CreateTensor(memory_, const_cast<float*>(input), shape[0] * shape[1] * shape[2],
                                 shape.data(), shape.size());
    const char* input_name = plan_.inputs[0].name.c_str();
    const OrtValue* inputs = tensor;
    OrtValue* results[kMaxOutputs] = {};
    Ort::ThrowOnError(Ort::GetApi().Run(session_, nullptr, &input_name, &inputs, 1,
                                        output_names_.data(), outputs.size(), results));
    // Owned from here, so that none leaks if copying one fails.
    std::optional<Ort::Value> owned[kMaxOutputs];
    for (size_t i = 0; i < outputs.size(); ++i) owned[i].emplace(results[i]);
    for (size_t i = 0; i < outputs.size(); ++i) copy_out(*owned[i], plan_.outputs[i], outputs[i]);
  }

 private:
  static void copy_out(const Ort::Value& value, const Port& port, Output& output) {
    const auto info = value.GetTensorTypeAndShapeInfo();
    const auto type = port.dtype == "float32" ? ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT
                                              : ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64;
    require(info.GetElementType() == type, port.name, " is not of the type that the plan states");
    output.shape.resize(info.GetDimensionsCount());
    Ort::ThrowOnError(Ort::GetApi().GetDimensions(info, output.shape.data(), output.shape.size()));
    const auto [target, bytes] = room_in(output, port);
    if (bytes) std::memcpy(target, value.GetTensorRawData(), bytes);
  }

  const Plan& plan_;
  Ort::Env environment_{ORT_LOGGING_LEVEL_FATAL, "edge3d"};
  Ort::Session session_;
  Ort::MemoryInfo memory_ = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  std::vector<const char*> output_names_;
};

}  // namespace

std::unique_ptr<Session> open_onnxruntime(const Plan& plan, int threads) {
  return std::make_unique<OnnxRuntimeSession>(plan, threads);
}

}  // namespace edge3d
