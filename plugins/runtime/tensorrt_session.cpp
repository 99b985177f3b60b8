#include <NvInferRuntime.h>
#include <cuda_runtime_api.h>

#include <cstdio>
#include <cstring>
#include <mutex>

#include "runtime/libraries.h"
#include "runtime/session.h"

extern "C" nvinfer1::IPluginCreatorInterface* const* getCreators(int32_t& count);

namespace edge3d {
namespace {

// A further output, only in a plan whose manifest is too long for the network's name.
constexpr const char* kManifestOutput = "edge3d_manifest";
constexpr int64_t kSparePoints = 256;

void check(cudaError_t status) {
  if (status != cudaSuccess)
    fail("CUDA: ", cudaGetErrorString(status), ". Check the GPU with nvidia-smi.");
}

class Logger final : public nvinfer1::ILogger {
  void log(Severity severity, const char* message) noexcept override {
    if (severity <= Severity::kERROR) std::fprintf(stderr, "TensorRT: %s\n", message);
  }
};

// NVIDIA's own, which scatter reductions need. A machine without them can still run other plans.
void register_nvidias_plugins(nvinfer1::ILogger& logger) {
  try {
    using Initialize = bool(void*, const char*);
    tensorrt_plugins(NV_TENSORRT_MAJOR).function<Initialize>("initLibNvInferPlugins")(&logger, "");
  } catch (const Error&) {
  }
}

nvinfer1::IRuntime* create_runtime() {
  static const SharedLibrary library = tensorrt(NV_TENSORRT_MAJOR);
  // TensorRT keeps the logger and the creators for the whole process.
  static nvinfer1::ILogger* const logger = [] {
    auto* registry = library.function<decltype(getPluginRegistry)>("getPluginRegistry")();
    int32_t count = 0;
    auto* const* creators = getCreators(count);
    // This fails harmlessly where the host has already loaded the plugin library.
    for (int i = 0; i < count; ++i) registry->registerCreator(*creators[i], "edge3d");
    auto* logger = new Logger;
    register_nvidias_plugins(*logger);
    return logger;
  }();
  const auto create =
      library.function<decltype(createInferRuntime_INTERNAL)>("createInferRuntime_INTERNAL");
  return static_cast<nvinfer1::IRuntime*>(create(logger, NV_TENSORRT_VERSION));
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

// Whether its one cloud may be lengthened with absent points, and no output's shape would show it.
bool takes_padding(const Plan& plan) {
  const Port& cloud = plan.inputs[0];
  const auto is_fixed_but_for_batch = [](const Port& port) {
    return port.shape.empty() ||
           std::find(port.shape.begin() + 1, port.shape.end(), -1) == port.shape.end();
  };
  return cloud.layout == "BNC" && cloud.type == ElementType::kFloat32 && cloud.absent_rows_safe &&
         std::all_of(plan.inputs.begin() + 1, plan.inputs.end(), is_fixed_but_for_batch) &&
         std::ranges::all_of(plan.outputs, is_fixed_but_for_batch);
}

// Calls take turns, since they share buffers and one execution context. From the second call with
// the same shapes, the copies and the network are one CUDA graph.
class TensorRtSession final : public Session {
 public:
  explicit TensorRtSession(const Plan& plan)
      : plan_(plan), inputs_(plan.inputs.size()), outputs_(plan.outputs.size()) {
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
    if (!plan.inputs.empty() && takes_padding(plan) && plan.inputs[0].shape[1] < 0) {
      const char* name = plan.inputs[0].name.c_str();
      most_points_ = engine_->getProfileShape(name, 0, nvinfer1::OptProfileSelector::kMAX).d[1];
    }
  }

  void run(std::span<const NamedTensor> inputs, std::vector<Output>& outputs) override {
    const std::lock_guard turn(mutex_);
    check(cudaSetDevice(device_));
    bool is_like_the_last = is_bound_;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const TensorShape shape = i == 0 ? padded(inputs[i].shape) : inputs[i].shape;
      std::vector<int64_t>& bound = inputs_[i].shape;
      is_like_the_last &= std::ranges::equal(bound, std::span(shape.data(), shape.size()));
      bound.assign(shape.data(), shape.data() + shape.size());
    }
    // Capturing waits for a second call like the first. By then TensorRT has done the work that
    // follows a change of shape, which cannot be captured.
    if (!is_like_the_last) {
      bind();
    } else if (!graph_ && can_capture_) {
      capture();
    }
    for (size_t i = 0; i < inputs.size(); ++i) stage(inputs[i], inputs_[i]);
    const bool is_queued =
        graph_ ? cudaGraphLaunch(graph_.get(), stream_.get()) == cudaSuccess : enqueue();
    check(cudaStreamSynchronize(stream_.get()));  // Even so: the next call may move the buffers.
    require(is_queued, "TensorRT could not run the engine; its log is on stderr");
    for (size_t i = 0; i < outputs.size(); ++i) {
      outputs[i].shape = outputs_[i].shape;
      if (const auto room = room_in(outputs[i]); !room.empty())
        std::memcpy(room.data(), outputs_[i].buffer.pinned.get(), room.size());
    }
  }

 private:
  struct Binding {
    std::vector<int64_t> shape;
    size_t bytes = 0;
    Buffer buffer;
  };

  // A sensor's frames differ in size. They are padded to one, which changes only when a frame
  // outgrows it or would leave most of it empty.
  TensorShape padded(TensorShape shape) const {
    if (most_points_ == 0 || shape[1] > most_points_) return shape;
    const int64_t count = shape[1], last = is_bound_ ? inputs_[0].shape[1] : 0;
    const bool still_suits = count <= last && last <= 2 * count + 2 * kSparePoints;
    shape[1] = still_suits ? last : std::min(count + count / 8 + kSparePoints, most_points_);
    return shape;
  }

  void bind() {
    is_bound_ = false;
    graph_.reset();
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const std::vector<int64_t>& shape = inputs_[i].shape;
      nvinfer1::Dims dims{int32_t(shape.size()), {}};
      std::ranges::copy(shape, dims.d);
      if (!context_->setInputShape(plan_.inputs[i].name.c_str(), dims)) {
        fail("the plan does not take ", plan_.inputs[i].name, " as ", shape_text(shape),
             ". Build it with other --min-shapes or --max-shapes.");
      }
      give_memory(plan_.inputs[i], inputs_[i]);
    }
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const Port& port = plan_.outputs[i];
      const nvinfer1::Dims dims = context_->getTensorShape(port.name.c_str());
      require(dims.nbDims >= 0, "the plan has no output ", port.name, " for these inputs");
      outputs_[i].shape.assign(dims.d, dims.d + dims.nbDims);
      for (const int64_t size : outputs_[i].shape)
        require(size >= 0, "the size of ", port.name, " depends on the data");
      give_memory(port, outputs_[i]);
    }
    is_bound_ = true;
  }

  void give_memory(const Port& port, Binding& binding) {
    binding.bytes = element_count(binding.shape) * kind_of(port.type).bytes;
    binding.buffer.reserve(binding.bytes);
    context_->setTensorAddress(port.name.c_str(), binding.buffer.device.get());
  }

  static void stage(const NamedTensor& input, const Binding& binding) {
    auto* target = static_cast<char*>(binding.buffer.pinned.get());
    const auto* source = static_cast<const char*>(input.data);
    const size_t items = input.shape.size() ? input.shape[0] : 1;
    const size_t given = byte_count(input) / items, room = binding.bytes / items;
    for (size_t item = 0; item < items; ++item, target += room, source += given) {
      std::memcpy(target, source, given);
      std::memset(target + given, 0xFF, room - given);  // As floats, NaN.
    }
  }

  bool enqueue() {
    const auto copy = [&](const auto& target, const auto& source, size_t bytes) {
      return cudaMemcpyAsync(target.get(), source.get(), bytes, cudaMemcpyDefault, stream_.get()) ==
             cudaSuccess;
    };
    bool succeeded = true;
    for (const Binding& x : inputs_) succeeded &= copy(x.buffer.device, x.buffer.pinned, x.bytes);
    succeeded = succeeded && context_->enqueueV3(stream_.get());
    for (const Binding& x : outputs_) succeeded &= copy(x.buffer.pinned, x.buffer.device, x.bytes);
    return succeeded;
  }

  // Some networks, such as those with a loop, cannot be captured. They are enqueued every time.
  void capture() {
    check(cudaStreamBeginCapture(stream_.get(), cudaStreamCaptureModeThreadLocal));
    const bool is_queued = enqueue();
    cudaGraph_t captured = nullptr;
    cudaGraphExec_t graph = nullptr;
    can_capture_ = cudaStreamEndCapture(stream_.get(), &captured) == cudaSuccess && is_queued &&
                   cudaGraphInstantiate(&graph, captured, 0) == cudaSuccess;
    graph_.reset(graph);
    if (captured) cudaGraphDestroy(captured);
    cudaGetLastError();  // Or one of our kernels would report it as its own.
  }

  const Plan& plan_;
  int device_ = 0;
  std::mutex mutex_;
  std::unique_ptr<CUstream_st, cudaError_t (*)(cudaStream_t)> stream_{nullptr, cudaStreamDestroy};
  std::vector<Binding> inputs_, outputs_;
  Buffer manifest_buffer_;
  int64_t most_points_ = 0;  // That the plan takes. Zero if its cloud is not to be padded.
  bool is_bound_ = false, can_capture_ = true;
  // Each must outlive the next.
  std::unique_ptr<nvinfer1::IRuntime> runtime_;
  std::unique_ptr<nvinfer1::ICudaEngine> engine_;
  std::unique_ptr<nvinfer1::IExecutionContext> context_;
  std::unique_ptr<CUgraphExec_st, cudaError_t (*)(cudaGraphExec_t)> graph_{nullptr,
                                                                           cudaGraphExecDestroy};
};

}  // namespace

std::unique_ptr<Session> open_tensorrt(const Plan& plan) {
  return std::make_unique<TensorRtSession>(plan);
}

}  // namespace edge3d
