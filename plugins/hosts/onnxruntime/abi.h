// The part of ONNX Runtime's C API that the adapter and the C++ library call. It is an
// append-only table of functions, so declaring it here lets `pip install` work with no SDK. A test
// compares every index and type below with the real header.
#pragma once

#include <cstddef>
#include <cstdint>

struct OrtAllocator;
struct OrtCUDAProviderOptionsV2;
struct OrtCustomOpDomain;
struct OrtEnv;
struct OrtKernelContext;
struct OrtKernelInfo;
struct OrtMemoryInfo;
struct OrtRunOptions;
struct OrtSession;
struct OrtSessionOptions;
struct OrtStatus;
struct OrtTensorTypeAndShapeInfo;
struct OrtValue;

namespace edge3d::ort {

constexpr uint32_t kApiVersion = 17;  // ONNX Runtime 1.17, the oldest on JetPack 6.
constexpr int kInvalidArgument = 2;
constexpr int kUndefinedType = 0;
constexpr int kVariadic = 2;
constexpr int kDefaultMemory = 0;
constexpr int kDeviceAllocator = 0;
constexpr int kLogFatalOnly = 4;

using Api = void* const*;

struct ApiBase {
  Api (*GetApi)(uint32_t version);
  const char* (*GetVersionString)();
};

struct CustomOp {
  uint32_t version;
  void* CreateKernel;
  const char* (*GetName)(const CustomOp*);
  const char* (*GetExecutionProviderType)(const CustomOp*);
  int (*GetInputType)(const CustomOp*, size_t);
  size_t (*GetInputTypeCount)(const CustomOp*);
  int (*GetOutputType)(const CustomOp*, size_t);
  size_t (*GetOutputTypeCount)(const CustomOp*);
  void* KernelCompute;
  void (*KernelDestroy)(void*);
  int (*GetInputCharacteristic)(const CustomOp*, size_t);
  int (*GetOutputCharacteristic)(const CustomOp*, size_t);
  int (*GetInputMemoryType)(const CustomOp*, size_t);
  int (*GetVariadicInputMinArity)(const CustomOp*);
  int (*GetVariadicInputHomogeneity)(const CustomOp*);
  int (*GetVariadicOutputMinArity)(const CustomOp*);
  int (*GetVariadicOutputHomogeneity)(const CustomOp*);
  OrtStatus* (*CreateKernelV2)(const CustomOp*, Api, const OrtKernelInfo*, void**);
  OrtStatus* (*KernelComputeV2)(void*, OrtKernelContext*);
  void* InferOutputShapeFn;
  int (*GetStartVersion)(const CustomOp*);
  int (*GetEndVersion)(const CustomOp*);
};

template <int Index, class Signature>
struct Entry {
  static constexpr int kIndex = Index;
  using Function = Signature*;
  static Function in(Api api) { return reinterpret_cast<Function>(api[Index]); }
};

using Context = const OrtKernelContext*;
using CudaOptions = OrtCUDAProviderOptionsV2*;
using Names = const char* const*;
using ShapeInfo = const OrtTensorTypeAndShapeInfo*;
using Status = OrtStatus*;

// clang-format off
using CreateStatus = Entry<0, Status(int, const char*)>;
using GetErrorMessage = Entry<2, const char*(const OrtStatus*)>;
using CreateEnv = Entry<3, Status(int, const char*, OrtEnv**)>;
using CreateSessionFromArray = Entry<8, Status(const OrtEnv*, const void*, size_t, const OrtSessionOptions*, OrtSession**)>;
using Run = Entry<9, Status(OrtSession*, const OrtRunOptions*, Names, const OrtValue* const*, size_t, Names, size_t, OrtValue**)>;
using CreateSessionOptions = Entry<10, Status(OrtSessionOptions**)>;
using SetSessionLogSeverityLevel = Entry<22, Status(OrtSessionOptions*, int)>;
using SetIntraOpNumThreads = Entry<24, Status(OrtSessionOptions*, int)>;
using CreateCustomOpDomain = Entry<26, Status(const char*, OrtCustomOpDomain**)>;
using CustomOpDomain_Add = Entry<27, Status(OrtCustomOpDomain*, const CustomOp*)>;
using AddCustomOpDomain = Entry<28, Status(OrtSessionOptions*, OrtCustomOpDomain*)>;
using CreateTensorWithDataAsOrtValue = Entry<49, Status(const OrtMemoryInfo*, void*, size_t, const int64_t*, size_t, int, OrtValue**)>;
using GetTensorMutableData = Entry<51, Status(OrtValue*, void**)>;
using GetTensorElementType = Entry<60, Status(ShapeInfo, int*)>;
using GetDimensionsCount = Entry<61, Status(ShapeInfo, size_t*)>;
using GetDimensions = Entry<62, Status(ShapeInfo, int64_t*, size_t)>;
using GetTensorTypeAndShape = Entry<65, Status(const OrtValue*, OrtTensorTypeAndShapeInfo**)>;
using CreateCpuMemoryInfo = Entry<69, Status(int, int, OrtMemoryInfo**)>;
using AllocatorAlloc = Entry<75, Status(OrtAllocator*, size_t, void**)>;
using AllocatorFree = Entry<76, Status(OrtAllocator*, void*)>;
using KernelInfoGetAttribute_float = Entry<85, Status(const OrtKernelInfo*, const char*, float*)>;
using KernelInfoGetAttribute_int64 = Entry<86, Status(const OrtKernelInfo*, const char*, int64_t*)>;
using KernelContext_GetInputCount = Entry<88, Status(Context, size_t*)>;
using KernelContext_GetOutputCount = Entry<89, Status(Context, size_t*)>;
using KernelContext_GetInput = Entry<90, Status(Context, size_t, const OrtValue**)>;
using KernelContext_GetOutput = Entry<91, Status(OrtKernelContext*, size_t, const int64_t*, size_t, OrtValue**)>;
using ReleaseEnv = Entry<92, void(OrtEnv*)>;
using ReleaseStatus = Entry<93, void(OrtStatus*)>;
using ReleaseMemoryInfo = Entry<94, void(OrtMemoryInfo*)>;
using ReleaseSession = Entry<95, void(OrtSession*)>;
using ReleaseValue = Entry<96, void(OrtValue*)>;
using ReleaseTensorTypeAndShapeInfo = Entry<99, void(OrtTensorTypeAndShapeInfo*)>;
using ReleaseSessionOptions = Entry<100, void(OrtSessionOptions*)>;
using ReleaseAllocator = Entry<132, void(OrtAllocator*)>;
using KernelInfoGetAttributeArray_float = Entry<162, Status(const OrtKernelInfo*, const char*, float*, size_t*)>;
using KernelInfoGetAttributeArray_int64 = Entry<163, Status(const OrtKernelInfo*, const char*, int64_t*, size_t*)>;
using KernelContext_GetGPUComputeStream = Entry<193, Status(Context, void**)>;
using GetTensorMemoryInfo = Entry<194, Status(const OrtValue*, const OrtMemoryInfo**)>;
using SessionOptionsAppendExecutionProvider_CUDA_V2 = Entry<204, Status(OrtSessionOptions*, const OrtCUDAProviderOptionsV2*)>;
using CreateCUDAProviderOptions = Entry<205, Status(CudaOptions*)>;
using UpdateCUDAProviderOptions = Entry<206, Status(CudaOptions, Names, Names, size_t)>;
using ReleaseCUDAProviderOptions = Entry<208, void(CudaOptions)>;
using KernelContext_GetAllocator = Entry<253, Status(Context, const OrtMemoryInfo*, OrtAllocator**)>;
using KernelContext_ParallelFor = Entry<274, Status(Context, void (*)(void*, size_t), size_t, size_t, void*)>;
// clang-format on

}  // namespace edge3d::ort
