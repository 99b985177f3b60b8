#include "runtime/plan.h"

#include <openssl/sha.h>

#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>

#include "core/error.h"

namespace edge3d {
namespace {

constexpr int kFormatVersion = 2;
constexpr uintmax_t kMaxFileBytes = uintmax_t{1} << 31;
constexpr std::string_view kMarker = "edge3d-engine:";
// An ONNX plan ends with this field and the SHA-256 of all that comes before it.
constexpr std::string_view kChecksumField =
    "\x72\x51\x0a\x0d"
    "edge3d.sha256\x12\x40";
constexpr size_t kTrailerBytes = kChecksumField.size() + 2 * SHA256_DIGEST_LENGTH;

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

std::string sha256(std::string_view bytes) {
  unsigned char digest[SHA256_DIGEST_LENGTH];
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), digest);
  std::string hex;
  for (const unsigned char byte : digest)
    hex += {"0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]};
  return hex;
}

bool is_whole(const Plan& plan, const std::string& path) {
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
    if (shape.size() == 3 && (shape[1] == 3 || shape[2] == 3))
      port["layout"] = shape[2] == 3 ? "BNC" : "BCN";
    port["absent_rows_safe"] = is_own_network && port.at("is_centred");
  }
}

std::vector<Port> read_ports(const nlohmann::json& list) {
  std::vector<Port> ports;
  for (const auto& entry : list) {
    Port& port = ports.emplace_back(Port{entry.at("name"), entry.at("dtype"), {}, ""});
    if (entry.contains("layout") && !entry["layout"].is_null()) port.layout = entry["layout"];
    port.absent_rows_safe = entry.value("absent_rows_safe", false);
    port.is_centred = entry.at("is_centred");
    if (entry.contains("grid_side") && !entry["grid_side"].is_null())
      port.grid_side = entry["grid_side"];
    for (const auto& size : entry.at("shape"))
      port.shape.push_back(size.is_string() ? -1 : size.get<int64_t>());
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
      if (!manifest.at("labels").is_null()) plan.labels = manifest.at("labels");
      return plan;
    }
  } catch (const nlohmann::json::exception&) {
  }
  fail(path, " is damaged. Copy or build it again.");
}

}  // namespace edge3d
