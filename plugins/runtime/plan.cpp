#include "runtime/plan.h"

#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>

#include "runtime/checksums.h"
#include "runtime/elements.h"

namespace edge3d {
namespace {

constexpr int kFormatVersion = 3;
constexpr uintmax_t kMaxFileBytes = uintmax_t{1} << 31;
constexpr std::string_view kMarker = "edge3d-engine:";
// An ONNX plan ends with this field and the SHA-256 of all that comes before it.
constexpr std::string_view kChecksumField =
    "\x72\x51\x0a\x0d"
    "edge3d.sha256\x12\x40";
constexpr size_t kTrailerBytes = kChecksumField.size() + 64;

std::string read_file(const std::string& path) {
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(path, error);
  require(!error, "cannot read ", path, ": ", error.message(), ". Check the path.");
  require(size <= kMaxFileBytes, path, " is larger than the limit of 2 GiB.");
  std::string bytes(size, '\0');
  require(bool(std::ifstream(path, std::ios::binary).read(bytes.data(), size)), "cannot read ",
          path, ". Check its permissions.");
  return bytes;
}

bool is_whole(const Plan& plan, const std::string& path) {
  if (plan.backend == "native") {
    const size_t body = plan.bytes.size() - sizeof(uint32_t);
    return crc32({plan.bytes.data(), body}) == load_unaligned<uint32_t>(plan.bytes.data(), body);
  }
  if (plan.backend == "tensorrt") {
    const std::string beside = path + ".sha256";
    return !std::filesystem::exists(beside) ||
           read_file(beside).find(sha256(plan.bytes)) != std::string::npos;
  }
  if (plan.bytes.size() < kTrailerBytes) return false;
  const std::string_view body(plan.bytes.data(), plan.bytes.size() - kTrailerBytes);
  return plan.bytes.ends_with(std::string(kChecksumField) + sha256(body));
}

// Version 1 states no layout. See edge3d/manifest.py.
void upgrade_version_1(nlohmann::json& manifest) {
  std::string outputs;
  for (const auto& port : manifest.at("outputs"))
    outputs += port.at("name").get<std::string>() + " ";
  const bool is_own_network = outputs == "scores " || outputs == "labels scores nearest ";
  for (auto& port : manifest.at("inputs")) {
    const auto& shape = port.at("shape");
    if (shape.size() == 3 && (shape[1] == 3 || shape[2] == 3)) {
      port["layout"] = shape[2] == 3 ? "BNC" : "BCN";
      port["fields"] = {"x", "y", "z"};
    }
    port["absent_rows_safe"] = is_own_network && port.at("is_centred");
  }
}

bool states(const nlohmann::json& entry, const char* key) {
  return entry.contains(key) && !entry[key].is_null();
}

// Leaves `target` as it is unless the entry states it.
template <class T>
void read_stated(const nlohmann::json& entry, const char* key, T& target) {
  if (states(entry, key)) entry[key].get_to(target);
}

std::vector<Port> read_ports(const nlohmann::json& list) {
  std::vector<Port> ports;
  for (const auto& entry : list) {
    Port& port = ports.emplace_back();
    port.name = entry.at("name");
    const std::string dtype = entry.at("dtype");
    const auto* kind = std::ranges::find(kElementKinds, dtype, &ElementKind::name);
    require(kind != std::end(kElementKinds), port.name, " is ", dtype, ". Cast it to a number.");
    port.type = kind->type;
    for (const auto& size : entry.at("shape"))
      port.shape.push_back(size.is_string() ? -1 : size.get<int64_t>());
    read_stated(entry, "layout", port.layout);
    read_stated(entry, "fields", port.fields);
    read_stated(entry, "absent_rows_safe", port.absent_rows_safe);
    read_stated(entry, "is_centred", port.is_centred);
    read_stated(entry, "grid_side", port.grid_side);
    read_stated(entry, "categories", port.categories);
    if (states(entry, "default")) port.default_category = entry["default"].get<int64_t>();
    port.is_sweep = states(entry, "bounds");
  }
  return ports;
}

}  // namespace

Plan Plan::read(const std::string& path) {
  Plan plan{};
  plan.bytes = read_file(path);
  const size_t marker = plan.bytes.rfind(std::string(kMarker) + "{\"format\":");
  require(marker != std::string::npos, path,
          " is not a whole edge3d engine. Make one with `edge3d build`.");
  try {
    nlohmann::json manifest;
    std::istringstream(plan.bytes.substr(marker + kMarker.size())) >> manifest;
    plan.backend = manifest.at("backend");
    if (is_whole(plan, path)) {
      require(manifest.at("format") <= kFormatVersion, path,
              " was built by a newer edge3d. Upgrade this library.");
      if (manifest.at("format") == 1) upgrade_version_1(manifest);
      plan.inputs = read_ports(manifest.at("inputs"));
      plan.outputs = read_ports(manifest.at("outputs"));
      read_stated(manifest, "labels", plan.labels);
      read_stated(manifest, "task", plan.task);
      read_stated(manifest["settings"], "unknown_below", plan.unknown_below);
      return plan;
    }
  } catch (const nlohmann::json::exception&) {
  }
  fail(path, " is damaged. Copy or build it again.");
}

}  // namespace edge3d
