#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace edge3d {

enum class AttributeKind { kInt, kInts, kFloat, kFloats };

struct AttributeSpec {
  const char* name;
  AttributeKind kind;

  bool holds_floats() const {
    return kind == AttributeKind::kFloat || kind == AttributeKind::kFloats;
  }
  bool is_list() const { return kind == AttributeKind::kInts || kind == AttributeKind::kFloats; }
};

// A node's attributes, whichever host read them. They come from a file, so every getter takes the
// range that it accepts.
class Attributes {
 public:
  void set_ints(const std::string& name, std::vector<int64_t> values);
  void set_floats(const std::string& name, std::vector<float> values);

  int integer(const std::string& name, int low, int high) const;
  int integer_or(const std::string& name, int fallback, int low, int high) const;
  // Empty when the attribute is absent.
  std::vector<int> integers(const std::string& name, int low, int high) const;
  // Exactly `count` values, all `fallback` when the attribute is absent.
  std::vector<int> integers_or(const std::string& name, size_t count, int fallback, int low,
                               int high) const;
  float real(const std::string& name, float low, float high) const;
  // Exactly `count` values.
  std::vector<float> reals(const std::string& name, size_t count, float low, float high) const;

 private:
  std::map<std::string, std::vector<int64_t>> ints_;
  std::map<std::string, std::vector<float>> floats_;
};

}  // namespace edge3d
