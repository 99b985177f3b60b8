// The element types: their names in a plan, their sizes, and their C++ types.
#pragma once

#include <algorithm>
#include <cstring>

#include "core/error.h"
#include "edge3d/tensors.h"

namespace edge3d {

struct ElementKind {
  ElementType type;
  std::string_view name;
  size_t bytes;
};

inline constexpr ElementKind kElementKinds[] = {
    {ElementType::kFloat32, "float32", 4}, {ElementType::kFloat64, "float64", 8},
    {ElementType::kFloat16, "float16", 2}, {ElementType::kBfloat16, "bfloat16", 2},
    {ElementType::kInt8, "int8", 1},       {ElementType::kUint8, "uint8", 1},
    {ElementType::kInt16, "int16", 2},     {ElementType::kUint16, "uint16", 2},
    {ElementType::kInt32, "int32", 4},     {ElementType::kUint32, "uint32", 4},
    {ElementType::kInt64, "int64", 8},     {ElementType::kUint64, "uint64", 8},
    {ElementType::kBool, "bool", 1},
};

inline const ElementKind& kind_of(ElementType type) {
  const auto* kind = std::ranges::find(kElementKinds, type, &ElementKind::type);
  require(kind != std::end(kElementKinds), "there is no element type ", int64_t(type));
  return *kind;
}

// Calls `body` with a zero of the C++ type. `what` names the values, for an error.
template <class Body>
void with_type(ElementType type, std::string_view what, const Body& body) {
  const auto try_each = [&](auto... zeros) {
    return ((type == element_type_of<decltype(zeros)>() && (body(zeros), true)) || ...);
  };
  require(try_each(0.0f, 0.0, int8_t{}, uint8_t{}, int16_t{}, uint16_t{}, int32_t{}, uint32_t{},
                   int64_t{}, uint64_t{}, false),
          what, " is ", kind_of(type).name, ", which is not converted. Pass a NamedTensor of it.");
}

template <class T>
T load_unaligned(const void* first, size_t offset) {
  T value;
  std::memcpy(&value, static_cast<const char*>(first) + offset, sizeof value);
  return value;
}

template <class Sizes>
size_t element_count(const Sizes& shape) {
  size_t count = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) count *= shape[axis];
  return count;
}

inline size_t byte_count(const NamedTensor& tensor) {
  return element_count(tensor.shape) * kind_of(tensor.type).bytes;
}

// Such as 1x1024x3, with ? for an axis of any size.
template <class Sizes>
std::string shape_text(const Sizes& shape) {
  std::string text;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    text += axis ? "x" : "";
    shape[axis] < 0 ? append(text, "?") : append(text, shape[axis]);
  }
  return text.empty() ? "one value" : text;
}

}  // namespace edge3d
