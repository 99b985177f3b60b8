#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace edge3d {

// Numbered as in onnx.TensorProto.
enum class DType : int32_t { kFloat = 1, kInt32 = 6, kInt64 = 7 };

constexpr size_t size_of(DType type) { return type == DType::kInt64 ? 8 : 4; }

constexpr int kMaxRank = 8;
constexpr int kMaxTensors = 10;  // Inputs or outputs of one operator.

// A dense, row-major view.
struct Tensor {
  void* data = nullptr;
  DType type = DType::kFloat;
  int32_t rank = 0;
  int64_t shape[kMaxRank] = {};

  template <class T>
  T* as() const {
    return static_cast<T*>(data);
  }

  int64_t size(int first_axis = 0) const {
    int64_t count = 1;
    for (int axis = first_axis; axis < rank; ++axis) count *= shape[axis];
    return count;
  }
};

using Tensors = std::span<const Tensor>;

}  // namespace edge3d
