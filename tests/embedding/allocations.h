// Counts libedge3d's allocations. A program includes it once.
#pragma once

#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <new>

// ONNX Runtime allocates on every call, so only requests made from libedge3d's code are counted.
inline std::atomic<bool> counting = false;
inline std::atomic<long> own_allocations = 0;

inline void* allocate(size_t bytes, size_t alignment, void* caller) {
  Dl_info from, ours;
  if (counting && dladdr(caller, &from) &&
      dladdr(dlsym(RTLD_DEFAULT, "RegisterCustomOps"), &ours)) {
    own_allocations += from.dli_fbase == ours.dli_fbase;
  }
  void* memory = nullptr;
  if (posix_memalign(&memory, alignment, std::max<size_t>(bytes, 1))) throw std::bad_alloc();
  return memory;
}

void* operator new(size_t bytes) { return allocate(bytes, 16, __builtin_return_address(0)); }
void* operator new(size_t bytes, std::align_val_t alignment) {
  return allocate(bytes, std::max<size_t>(size_t(alignment), 16), __builtin_return_address(0));
}
