// The libraries that edge3d opens as it needs them. None is linked, so that `pip install` can
// compile libedge3d without their SDKs, and it loads on a machine that has only some of them.
#pragma once

#include <string>

namespace edge3d {

// It stays loaded until the process ends.
class SharedLibrary {
 public:
  explicit SharedLibrary(void* handle) : handle_(handle) {}

  // Throws if there is none.
  template <class Signature>
  Signature* function(const char* name) const {
    return reinterpret_cast<Signature*>(symbol(name));
  }

 private:
  void* symbol(const char* name) const;

  void* handle_;
};

// Each throws, with the remedy, if it cannot be loaded.
SharedLibrary gpu_library();  // edge3d's own.
SharedLibrary openssl();
SharedLibrary onnxruntime();
SharedLibrary tensorrt(int major_version);
SharedLibrary tensorrt_plugins(int major_version);

}  // namespace edge3d
