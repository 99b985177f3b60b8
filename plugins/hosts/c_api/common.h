// What the files of the C API share.
#pragma once

#include <algorithm>
#include <exception>
#include <string>

#include "core/tensor.h"
#include "hosts/c_api/edge3d_ops.h"

namespace edge3d {

// Null, or what went wrong.
template <class Body>
const char* guarded(const Body& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const std::exception& error) {
    thread_local std::string message;
    return (message = error.what()).c_str();
  }
}

inline edge3d_tensor described(const Tensor& tensor) {
  edge3d_tensor description{int32_t(tensor.type), tensor.rank, {}};
  std::copy_n(tensor.shape, tensor.rank, description.shape);
  return description;
}

}  // namespace edge3d
