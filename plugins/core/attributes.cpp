#include "core/attributes.h"

#include "core/error.h"

namespace edge3d {

void Attributes::set_ints(const std::string& name, std::vector<int64_t> values) {
  ints_[name] = std::move(values);
}

void Attributes::set_floats(const std::string& name, std::vector<float> values) {
  floats_[name] = std::move(values);
}

int Attributes::integer(const std::string& name, int low, int high) const {
  const std::vector<int> values = integers(name, low, high);
  require(values.size() == 1, name, " must be given, as one integer");
  return values[0];
}

int Attributes::integer_or(const std::string& name, int fallback, int low, int high) const {
  return ints_.contains(name) ? integer(name, low, high) : fallback;
}

std::vector<int> Attributes::integers(const std::string& name, int low, int high) const {
  const auto found = ints_.find(name);
  if (found == ints_.end()) return {};
  for (const int64_t value : found->second) {
    require(low <= value && value <= high, name, " must be between ", low, " and ", high, ", not ",
            value);
  }
  return {found->second.begin(), found->second.end()};
}

std::vector<int> Attributes::integers_or(const std::string& name, size_t count, int fallback,
                                         int low, int high) const {
  if (!ints_.contains(name)) return std::vector<int>(count, fallback);
  std::vector<int> values = integers(name, low, high);
  require(values.size() == count, name, " must have ", count, " values, not ", values.size());
  return values;
}

float Attributes::real(const std::string& name, float low, float high) const {
  return reals(name, 1, low, high)[0];
}

std::vector<float> Attributes::reals(const std::string& name, size_t count, float low,
                                     float high) const {
  const auto found = floats_.find(name);
  require(found != floats_.end() && found->second.size() == count, name, " must be given, as ",
          count == 1 ? "a float" : std::to_string(count) + " floats");
  for (const float value : found->second)
    require(low <= value && value <= high, name, " is out of range: ", std::to_string(value));
  return found->second;
}

}  // namespace edge3d
