#pragma once

#include <cstddef>
#include <new>

namespace edge3d {

// Uninitialised, cache-line aligned memory that only grows. Kernels keep theirs thread_local, so a
// warm engine allocates nothing.
template <class T>
class Scratch {
 public:
  Scratch() = default;
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { release(); }

  // The earlier contents are lost.
  T* reserve(size_t count) {
    if (count > capacity_ || kExactSize) {
      release();
      data_ = static_cast<T*>(::operator new(count * sizeof(T), kAlignment));
      capacity_ = count;
    }
    return data_;
  }

 private:
  static constexpr std::align_val_t kAlignment{64};
#ifdef __SANITIZE_ADDRESS__
  static constexpr bool kExactSize = true;  // Spare capacity would hide an overrun.
#else
  static constexpr bool kExactSize = false;
#endif

  void release() {
    ::operator delete(data_, kAlignment);
    data_ = nullptr;
    capacity_ = 0;
  }

  T* data_ = nullptr;
  size_t capacity_ = 0;
};

}  // namespace edge3d
