// The part of ONNX Runtime's C API that the adapter calls. The API is an append-only table of
// functions, so declaring it here lets `pip install` work with no SDK. A test compares every index
// and type below with the real header.
#pragma once

#include <cstddef>
#include <cstdint>

struct OrtAllocator;
struct OrtCustomOpDomain;
struct OrtKernelContext;
struct OrtKernelInfo;
struct OrtMemoryInfo;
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
using ShapeInfo = const OrtTensorTypeAndShapeInfo*;
using Status = OrtStatus*;

// clang-format off
using CreateStatus = Entry<0, Status(int, const char*)>;
using CreateCustomOpDomain = Entry<26, Status(const char*, OrtCustomOpDomain**)>;
using CustomOpDomain_Add = Entry<27, Status(OrtCustomOpDomain*, const CustomOp*)>;
using AddCustomOpDomain = Entry<28, Status(OrtSessionOptions*, OrtCustomOpDomain*)>;
using GetTensorMutableData = Entry<51, Status(OrtValue*, void**)>;
using GetTensorElementType = Entry<60, Status(ShapeInfo, int*)>;
using GetDimensionsCount = Entry<61, Status(ShapeInfo, size_t*)>;
using GetDimensions = Entry<62, Status(ShapeInfo, int64_t*, size_t)>;
using GetTensorTypeAndShape = Entry<65, Status(const OrtValue*, OrtTensorTypeAndShapeInfo**)>;
using AllocatorAlloc = Entry<75, Status(OrtAllocator*, size_t, void**)>;
using AllocatorFree = Entry<76, Status(OrtAllocator*, void*)>;
using KernelInfoGetAttribute_float = Entry<85, Status(const OrtKernelInfo*, const char*, float*)>;
using KernelInfoGetAttribute_int64 = Entry<86, Status(const OrtKernelInfo*, const char*, int64_t*)>;
using KernelContext_GetInputCount = Entry<88, Status(Context, size_t*)>;
using KernelContext_GetOutputCount = Entry<89, Status(Context, size_t*)>;
using KernelContext_GetInput = Entry<90, Status(Context, size_t, const OrtValue**)>;
using KernelContext_GetOutput = Entry<91, Status(OrtKernelContext*, size_t, const int64_t*, size_t, OrtValue**)>;
using ReleaseStatus = Entry<93, void(OrtStatus*)>;
using ReleaseTensorTypeAndShapeInfo = Entry<99, void(OrtTensorTypeAndShapeInfo*)>;
using ReleaseAllocator = Entry<132, void(OrtAllocator*)>;
using KernelInfoGetAttributeArray_float = Entry<162, Status(const OrtKernelInfo*, const char*, float*, size_t*)>;
using KernelInfoGetAttributeArray_int64 = Entry<163, Status(const OrtKernelInfo*, const char*, int64_t*, size_t*)>;
using KernelContext_GetGPUComputeStream = Entry<193, Status(Context, void**)>;
using GetTensorMemoryInfo = Entry<194, Status(const OrtValue*, const OrtMemoryInfo**)>;
using KernelContext_GetAllocator = Entry<253, Status(Context, const OrtMemoryInfo*, OrtAllocator**)>;
using KernelContext_ParallelFor = Entry<274, Status(Context, void (*)(void*, size_t), size_t, size_t, void*)>;
// clang-format on

}  // namespace edge3d::ort
