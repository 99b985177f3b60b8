// Calls into ONNX Runtime, whose failures become exceptions.
#pragma once

#include <exception>
#include <memory>
#include <string>

#include "hosts/onnxruntime/abi.h"

namespace edge3d::ort {

// A failure of ONNX Runtime's own, on its way back to it.
struct HostFailure {
  OrtStatus* status;
};

class Host {
 public:
  explicit Host(Api api) : api_(api) {}

  template <class Entry, class... Arguments>
  void call(Arguments... arguments) const {
    if (OrtStatus* status = Entry::in(api_)(arguments...)) throw HostFailure{status};
  }

  // For calls whose last argument is their result.
  template <class Entry, class Result, class... Arguments>
  Result get(Arguments... arguments) const {
    Result result{};
    call<Entry>(arguments..., &result);
    return result;
  }

  template <class Entry, class... Arguments>
  bool succeeds(Arguments... arguments) const {
    OrtStatus* status = Entry::in(api_)(arguments...);
    if (status) ReleaseStatus::in(api_)(status);
    return !status;
  }

  template <class Release, class T>
  auto owning(T* object) const {
    return std::unique_ptr<T, typename Release::Function>(object, Release::in(api_));
  }

  // Its text. This releases it.
  std::string message_of(const HostFailure& failure) const {
    return GetErrorMessage::in(api_)(owning<ReleaseStatus>(failure.status).get());
  }

  template <class Body>
  OrtStatus* guarded(const char* name, const Body& body) const noexcept {
    try {
      body();
      return nullptr;
    } catch (const HostFailure& failure) {
      return failure.status;
    } catch (const std::exception& error) {
      const std::string message = std::string("edge3d ") + name + ": " + error.what();
      return CreateStatus::in(api_)(kInvalidArgument, message.c_str());
    }
  }

 private:
  Api api_;
};

}  // namespace edge3d::ort
