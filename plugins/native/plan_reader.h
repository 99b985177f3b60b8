#pragma once

#include <cstring>
#include <string_view>
#include <vector>

#include "core/error.h"

namespace edge3d {

// Takes a native plan's fields in turn, and never reads past its end.
class PlanReader {
 public:
  explicit PlanReader(std::string_view plan) : plan_(plan) {}

  static void expect(bool condition) { require(condition, "the plan's program is damaged"); }

  // The next `count` bytes that start at a multiple of `alignment`.
  std::string_view bytes(size_t count, size_t alignment = 1) {
    const size_t start = (next_ + alignment - 1) / alignment * alignment;
    expect(start <= plan_.size() && count <= plan_.size() - start);
    next_ = start + count;
    return plan_.substr(start, count);
  }

  template <class T = uint32_t>
  T number() {
    T value;
    std::memcpy(&value, bytes(sizeof value).data(), sizeof value);
    return value;
  }

  std::string_view text() { return bytes(number()); }

  template <class T, class Stored = T>
  std::vector<T> list() {
    std::vector<T> values;
    for (uint32_t left = number(); left > 0; --left) values.push_back(number<Stored>());
    return values;
  }

 private:
  std::string_view plan_;
  size_t next_ = 0;
};

}  // namespace edge3d
