// What an engine takes and gives. C++17.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#pragma GCC visibility push(default)

namespace edge3d {

// Numbered as in onnx.TensorProto.
enum class ElementType : int32_t {
  kFloat32 = 1,
  kUint8 = 2,
  kInt8 = 3,
  kUint16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kBool = 9,
  kFloat16 = 10,
  kFloat64 = 11,
  kUint32 = 12,
  kUint64 = 13,
  kBfloat16 = 16,
};

template <class T>
constexpr ElementType element_type_of() {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8, "Give the ElementType yourself.");
  using E = ElementType;
  if (std::is_same_v<T, bool>) return E::kBool;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? E::kFloat32 : E::kFloat64;
  if (sizeof(T) == 1) return std::is_signed_v<T> ? E::kInt8 : E::kUint8;
  if (sizeof(T) == 2) return std::is_signed_v<T> ? E::kInt16 : E::kUint16;
  if (sizeof(T) == 4) return std::is_signed_v<T> ? E::kInt32 : E::kUint32;
  return std::is_signed_v<T> ? E::kInt64 : E::kUint64;
}

// A tensor's sizes, held without allocating. A run refuses one with more than kMaxAxes.
class TensorShape {
 public:
  static constexpr size_t kMaxAxes = 8;

  TensorShape() = default;
  TensorShape(std::initializer_list<int64_t> sizes) : TensorShape(sizes.begin(), sizes.size()) {}
  TensorShape(const std::vector<int64_t>& sizes) : TensorShape(sizes.data(), sizes.size()) {}

  size_t size() const { return axes_; }
  const int64_t* data() const { return sizes_; }
  int64_t operator[](size_t axis) const { return sizes_[axis]; }
  int64_t& operator[](size_t axis) { return sizes_[axis]; }

 private:
  TensorShape(const int64_t* sizes, size_t axes) : axes_(axes) {
    for (size_t axis = 0; axis < axes && axis < kMaxAxes; ++axis) sizes_[axis] = sizes[axis];
  }

  int64_t sizes_[kMaxAxes] = {};
  size_t axes_ = 0;
};

// A view of someone else's values in host memory, dense and in row-major order.
//
//   {"points", floats.data(), {1, count, 3}}
struct NamedTensor {
  NamedTensor() = default;
  NamedTensor(std::string_view name, const void* data, const TensorShape& shape, ElementType type)
      : name(name), data(data), shape(shape), type(type) {}
  template <class T>
  NamedTensor(std::string_view name, const T* data, const TensorShape& shape)
      : NamedTensor(name, data, shape, element_type_of<T>()) {}

  std::string_view name;
  const void* data = nullptr;
  TensorShape shape;
  ElementType type = ElementType::kFloat32;
};

// The values are in row-major order: float32 in `floats`, int64 in `integers`, and any other type
// in `bytes`.
struct Output {
  std::string name;
  std::vector<int64_t> shape;
  std::vector<float> floats;
  std::vector<int64_t> integers;
  std::vector<std::byte> bytes = {};
  ElementType type = ElementType::kFloat32;

  const void* data() const {
    if (type == ElementType::kFloat32) return floats.data();
    return type == ElementType::kInt64 ? static_cast<const void*>(integers.data()) : bytes.data();
  }

  // Null unless T is its type.
  template <class T>
  const T* as() const {
    return type == element_type_of<T>() ? static_cast<const T*>(data()) : nullptr;
  }
};

// What a plan says of one of its inputs or outputs.
struct Port {
  std::string name;
  ElementType type = ElementType::kFloat32;
  std::vector<int64_t> shape;       // -1 for an axis of any size.
  std::string layout;               // "BNC" or "BCN" for a cloud.
  std::vector<std::string> fields;  // A cloud's channels.
  bool absent_rows_safe = false;    // Whether padding it with NaN changes no result.
  bool is_centred = false;          // The model centres one object in it.
  bool is_sweep = false;
  float grid_side = 0;  // In metres, where it is fixed.
  // Of an input that picks one of these, by its index or by a one-hot row. -1 picks none.
  std::vector<std::string> categories;
  std::optional<int64_t> default_category;

  bool is_cloud() const { return layout == "BNC" || layout == "BCN"; }
};

}  // namespace edge3d

#pragma GCC visibility pop
