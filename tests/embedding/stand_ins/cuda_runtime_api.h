// The CUDA calls of the C++ TensorRT runner, on the host. A graph is a list of closures.
#pragma once

#include <cstdlib>
#include <cstring>
#include <functional>
#include <vector>

enum cudaError_t { cudaSuccess };
enum { cudaStreamNonBlocking, cudaStreamCaptureModeThreadLocal, cudaMemcpyDefault };

struct CUgraphExec_st {
  std::vector<std::function<void()>> steps;
};
using cudaGraph_t = CUgraphExec_st*;
using cudaGraphExec_t = CUgraphExec_st*;

struct CUstream_st {
  void queue(const std::function<void()>& step) {
    capture ? capture->steps.push_back(step) : step();
  }

  cudaGraph_t capture = nullptr;
};
using cudaStream_t = CUstream_st*;

inline int graph_launches = 0;

inline const char* cudaGetErrorString(cudaError_t) { return ""; }
inline cudaError_t cudaGetLastError() { return {}; }
inline cudaError_t cudaGetDevice(int*) { return {}; }
inline cudaError_t cudaSetDevice(int) { return {}; }
inline cudaError_t cudaMalloc(void** data, size_t bytes) {
  return *data = std::malloc(bytes), cudaSuccess;
}
inline cudaError_t cudaMallocHost(void** data, size_t bytes) { return cudaMalloc(data, bytes); }
inline cudaError_t cudaFree(void* data) { return std::free(data), cudaSuccess; }
inline cudaError_t cudaFreeHost(void* data) { return cudaFree(data); }
inline cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, int) {
  return *stream = new CUstream_st, cudaSuccess;
}
inline cudaError_t cudaStreamDestroy(cudaStream_t stream) { return delete stream, cudaSuccess; }
inline cudaError_t cudaStreamSynchronize(cudaStream_t) { return {}; }
inline cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, int,
                                   cudaStream_t stream) {
  return stream->queue([=] { std::memcpy(to, from, bytes); }), cudaSuccess;
}
inline cudaError_t cudaStreamBeginCapture(cudaStream_t stream, int) {
  return stream->capture = new CUgraphExec_st, cudaSuccess;
}
inline cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return *graph = stream->capture, stream->capture = nullptr, cudaSuccess;
}
inline cudaError_t cudaGraphInstantiate(cudaGraphExec_t* made, cudaGraph_t graph, int) {
  return *made = new CUgraphExec_st(*graph), cudaSuccess;
}
inline cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return delete graph, cudaSuccess; }
inline cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graph) { return delete graph, cudaSuccess; }
inline cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t) {
  for (const auto& step : graph->steps) step();
  return ++graph_launches, cudaSuccess;
}
