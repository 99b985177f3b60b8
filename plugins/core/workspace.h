// Cuts an operator's workspace into arrays. The same code, on no memory, finds the size to ask for.
#pragma once

#include <cstddef>

#include "core/numeric.h"

namespace edge3d {

class Workspace {
 public:
  explicit Workspace(void* memory = nullptr) : start_(reinterpret_cast<uintptr_t>(memory)) {}

  template <class T>
  T* take(int64_t count) {
    const uintptr_t address = start_ + bytes_;
    bytes_ += round_up(count * sizeof(T), 16);
    return reinterpret_cast<T*>(address);
  }

  size_t bytes() const { return bytes_; }

 private:
  uintptr_t start_;
  size_t bytes_ = 0;
};

}  // namespace edge3d
