#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

namespace edge3d {

// The only exception that operators throw on purpose. Host adapters turn it into their own status.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

inline void append(std::string& text, std::string_view part) { text += part; }
inline void append(std::string& text, int64_t part) { text += std::to_string(part); }

template <class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  std::string message;
  (append(message, parts), ...);
  throw Error(message);
}

// Builds the message only on failure, so a check on the hot path allocates nothing.
template <class... Parts>
void require(bool condition, const Parts&... parts) {
  if (!condition) [[unlikely]] {
    fail(parts...);
  }
}

}  // namespace edge3d
