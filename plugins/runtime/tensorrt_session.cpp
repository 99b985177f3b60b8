#include <NvInferRuntime.h>
#include <cuda_runtime_api.h>

#include <cstdio>
#include <cstring>
#include <mutex>

#include "core/error.h"
#include "runtime/session.h"

extern "C" nvinfer1::IPluginCreatorInterface* const* getCreators(int32_t& count);

namespace edge3d {
namespace {

// A further output, only in a plan whose manifest is too long for the network's name.
constexpr const char* kManifestOutput = "edge3d_manifest";

void check(cudaError_t status) {
  if (status != cudaSuccess)
    fail("CUDA: ", cudaGetErrorString(status), ". Check the GPU with nvidia-smi.");
}

class Logger final : public nvinfer1::ILogger {
  void log(Severity severity, const char* message) noexcept override {
    if (severity <= Severity::kERROR) std::fprintf(stderr, "TensorRT: %s\n", message);
  }
};

// TensorRT keeps the logger and the creators for the whole process.
nvinfer1::IRuntime* create_runtime() {
  static Logger& logger = *[] {
    int32_t count = 0;
    auto* const* creators = getCreators(count);
    // This fails harmlessly where the host has already loaded the plugin library.
    for (int i = 0; i < count; ++i) getPluginRegistry()->registerCreator(*creators[i], "edge3d");
    return new Logger;
  }();
  return nvinfer1::createInferRuntime(logger);
}

// Device memory, and pinned memory to copy it through. It only grows.
class Buffer {
 public:
  void reserve(size_t bytes) {
    if (bytes <= capacity_ && device) return;
    const size_t capacity = bytes + bytes / 4 + 1;
    capacity_ = 0;
    device.reset(), pinned.reset();
    void* data = nullptr;
    check(cudaMalloc(&data, capacity));
    device.reset(data);
    check(cudaMallocHost(&data, capacity));
    pinned.reset(data);
    capacity_ = capacity;
  }

  std::unique_ptr<void, cudaError_t (*)(void*)> device{nullptr, cudaFree},
      pinned{nullptr, cudaFreeHost};

 private:
  size_t capacity_ = 0;
};

// Calls take turns, since they share buffers and one execution context.
class TensorRtSession final : public Session {
 public:
  explicit TensorRtSession(const Plan& plan) : plan_(plan), output_buffers_(plan.outputs.size()) {
    check(cudaGetDevice(&device_));  // TensorRT can crash where there is no driver.
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    stream_.reset(stream);
    runtime_.reset(create_runtime());
    if (runtime_)
      engine_.reset(runtime_->deserializeCudaEngine(plan.bytes.data(), plan.bytes.size()));
    require(bool(engine_),
            "TensorRT cannot load the plan, which is tied to one TensorRT version and GPU. Build "
            "it again here.");
    context_.reset(engine_->createExecutionContext());
    require(bool(context_),
            "the GPU has no room for the engine. Build it with lower --max-shapes.");
    if (size_t(engine_->getNbIOTensors()) > plan.inputs.size() + plan.outputs.size()) {
      manifest_buffer_.reserve(engine_->getTensorShape(kManifestOutput).d[0] * sizeof(int32_t));
      context_->setTensorAddress(kManifestOutput, manifest_buffer_.device.get());
    }
  }

  void run(const float* input, const Shape& shape, std::vector<Output>& outputs) override {
    const std::lock_guard turn(mutex_);
    check(cudaSetDevice(device_));
    upload(input, shape);
    for (size_t i = 0; i < outputs.size(); ++i)
      bind_output(plan_.outputs[i], outputs[i], output_buffers_[i]);
    require(context_->enqueueV3(stream_.get()),
            "TensorRT could not run the engine; its log is on stderr");
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Buffer& buffer = output_buffers_[i];
      const size_t bytes = room_in(outputs[i], plan_.outputs[i]).second;
      check(cudaMemcpyAsync(buffer.pinned.get(), buffer.device.get(), bytes, cudaMemcpyDeviceToHost,
                            stream_.get()));
    }
    check(cudaStreamSynchronize(stream_.get()));
    for (size_t i = 0; i < outputs.size(); ++i) {
      const auto [target, bytes] = room_in(outputs[i], plan_.outputs[i]);
      if (bytes) std::memcpy(target, output_buffers_[i].pinned.get(), bytes);
    }
  }

 private:
  void upload(const float* input, const Shape& shape) {
    const char* name = plan_.inputs[0].name.c_str();
    require(context_->setInputShape(name, nvinfer1::Dims{3, {shape[0], shape[1], shape[2]}}),
            "the plan does not take ", shape[0], "x", shape[1], "x", shape[2],
            ". Build it with other --min-shapes or --max-shapes.");
    const size_t bytes = shape[0] * shape[1] * shape[2] * sizeof(float);
    input_buffer_.reserve(bytes);
    std::memcpy(input_buffer_.pinned.get(), input, bytes);
    check(cudaMemcpyAsync(input_buffer_.device.get(), input_buffer_.pinned.get(), bytes,
                          cudaMemcpyHostToDevice, stream_.get()));
    context_->setTensorAddress(name, input_buffer_.device.get());
  }

  void bind_output(const Port& port, Output& output, Buffer& buffer) {
    const nvinfer1::Dims dims = context_->getTensorShape(port.name.c_str());
    require(dims.nbDims >= 0, "the plan has no output ", port.name);
    output.shape.assign(dims.d, dims.d + dims.nbDims);
    for (const int64_t size : output.shape)
      require(size >= 0, "the size of ", port.name, " depends on the data");
    buffer.reserve(room_in(output, port).second);
    context_->setTensorAddress(port.name.c_str(), buffer.device.get());
  }

  const Plan& plan_;
  int device_ = 0;
  std::mutex mutex_;
  std::unique_ptr<CUstream_st, cudaError_t (*)(cudaStream_t)> stream_{nullptr, cudaStreamDestroy};
  Buffer input_buffer_, manifest_buffer_;
  std::vector<Buffer> output_buffers_;
  // Each must outlive the next.
  std::unique_ptr<nvinfer1::IRuntime> runtime_;
  std::unique_ptr<nvinfer1::ICudaEngine> engine_;
  std::unique_ptr<nvinfer1::IExecutionContext> context_;
};

}  // namespace

std::unique_ptr<Session> open_tensorrt(const Plan& plan) {
  return std::make_unique<TensorRtSession>(plan);
}

}  // namespace edge3d
