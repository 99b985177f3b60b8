// A TensorRT whose every plan adds up the finite values of each cloud in "points", of up to 5000
// points, into "sums". The plan "loop" cannot be captured.
#pragma once

#include <cuda_runtime_api.h>

#include <cmath>
#include <cstdint>
#include <map>
#include <string>

#define NV_TENSORRT_MAJOR 10
#define NV_TENSORRT_VERSION 100300

namespace nvinfer1 {

struct Dims {
  int32_t nbDims;
  int64_t d[8];
};
enum class OptProfileSelector { kMAX };
constexpr Dims kLargest{3, {4, 5000, 3}};

struct IPluginCreatorInterface {};
struct IPluginRegistry {
  void registerCreator(IPluginCreatorInterface&, const char*) {}
};
struct ILogger {
  enum class Severity { kERROR };
  virtual void log(Severity, const char*) noexcept = 0;
};

struct IExecutionContext {
  bool setInputShape(const char*, const Dims& dims) {
    return shape = dims, dims.d[1] <= kLargest.d[1];
  }
  Dims getTensorShape(const char*) const { return {1, {shape.d[0]}}; }
  void setTensorAddress(const char* name, void* address) {
    addresses[name] = static_cast<float*>(address);
  }
  bool enqueueV3(cudaStream_t stream) {
    stream->queue([shape = shape, values = addresses["points"], sums = addresses["sums"]] {
      const int64_t size = shape.d[1] * shape.d[2];
      for (int64_t i = 0; i < shape.d[0] * size; ++i)
        sums[i / size] =
            (i % size ? sums[i / size] : 0) + (std::isfinite(values[i]) ? values[i] : 0);
    });
    return !(has_loop && stream->capture);
  }

  bool has_loop;
  Dims shape = {};
  std::map<std::string, float*> addresses = {};
};

struct ICudaEngine {
  IExecutionContext* createExecutionContext() const { return new IExecutionContext{has_loop}; }
  int getNbIOTensors() const { return 2; }
  Dims getTensorShape(const char*) const { return {}; }
  Dims getProfileShape(const char*, int, OptProfileSelector) const { return kLargest; }

  bool has_loop;
};

struct IRuntime {
  ICudaEngine* deserializeCudaEngine(const char* plan, size_t size) {
    return new ICudaEngine{std::string(plan, size) == "loop"};
  }
};

}  // namespace nvinfer1

inline nvinfer1::IPluginRegistry* getPluginRegistry() {
  static nvinfer1::IPluginRegistry registry;
  return &registry;
}
inline void* createInferRuntime_INTERNAL(void*, int32_t) { return new nvinfer1::IRuntime; }
