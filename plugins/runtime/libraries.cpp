#include "runtime/libraries.h"

#include <dlfcn.h>
#include <glob.h>

#include <cstdlib>
#include <filesystem>
#include <vector>

#include "core/error.h"

namespace edge3d {
namespace {

using Paths = std::vector<std::string>;

// Resolved as this library loads, since its path may be relative to the working folder.
const std::filesystem::path kOwnFolder = [] {
  Dl_info self{};
  dladdr(&kOwnFolder, &self);
  std::error_code ignored;
  return std::filesystem::canonical(self.dli_fname ? self.dli_fname : "", ignored).parent_path();
}();

// In the packages of the Python environment whose lib/ holds this library, or of `pip --target`.
Paths in_python_packages(const std::string& pattern) {
  std::string own;
  for (const char letter : kOwnFolder.string())
    own += std::string_view("*?[\\").find(letter) == own.npos ? std::string{letter}
                                                              : std::string{'\\', letter};
  Paths paths;
  for (const char* packages : {"/python3*/*-packages/", "/../"}) {
    glob_t found{};
    if (glob((own + packages + pattern).c_str(), 0, nullptr, &found) == 0)
      paths.insert(paths.end(), found.gl_pathv, found.gl_pathv + found.gl_pathc);
    globfree(&found);
  }
  return paths;
}

// The program's own copy, which has `marker`, or else the first of `paths` that loads.
SharedLibrary first_of(const char* marker, const Paths& paths, std::string_view remedy) {
  if (marker && dlsym(RTLD_DEFAULT, marker)) return SharedLibrary(RTLD_DEFAULT);
  std::string first_fault;
  for (const std::string& path : paths) {
    if (void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) return SharedLibrary(handle);
    if (first_fault.empty()) first_fault = dlerror();
  }
  fail("cannot load ", first_fault, ". ", remedy);
}

SharedLibrary part_of_tensorrt(const std::string& stem, const char* marker, int major_version) {
  const std::string name = stem + ".so." + std::to_string(major_version);
  Paths paths = in_python_packages("tensorrt_libs/" + name);
  paths.push_back(name);
  return first_of(marker, paths,
                  "Put TensorRT's lib/ in LD_LIBRARY_PATH. For another major version, install "
                  "edge3d again with TensorRT_ROOT set to its SDK.");
}

}  // namespace

void* SharedLibrary::symbol(const char* name) const {
  void* address = dlsym(handle_, name);
  require(address, "a library that edge3d loaded has no ", name, ". Is it the right one?");
  return address;
}

SharedLibrary gpu_library() {
  return first_of(nullptr, {kOwnFolder / "libedge3d_gpu.so"},
                  "A GPU's plan needs it beside libedge3d.so. If it was not compiled, install "
                  "edge3d again where there is nvcc.");
}

SharedLibrary openssl() {
  return first_of(nullptr, {"libcrypto.so.3", "libcrypto.so.1.1", "libcrypto.so"},
                  "Install OpenSSL, which checks that a plan is whole.");
}

SharedLibrary onnxruntime() {
  constexpr const char* kRemedy = "Set EDGE3D_ONNXRUNTIME to the path of libonnxruntime.so.";
  if (const char* chosen = std::getenv("EDGE3D_ONNXRUNTIME"); chosen && *chosen)
    return first_of(nullptr, {chosen}, kRemedy);
  Paths paths = in_python_packages("onnxruntime/capi/libonnxruntime.so*");
  paths.insert(paths.end(), {"libonnxruntime.so.1", "libonnxruntime.so"});
  return first_of("OrtGetApiBase", paths, kRemedy);
}

SharedLibrary tensorrt(int major_version) {
  return part_of_tensorrt("libnvinfer", "createInferRuntime_INTERNAL", major_version);
}

SharedLibrary tensorrt_plugins(int major_version) {
  return part_of_tensorrt("libnvinfer_plugin", "initLibNvInferPlugins", major_version);
}

}  // namespace edge3d
