#pragma once

#include <exception>
#include <string>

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

}  // namespace edge3d
