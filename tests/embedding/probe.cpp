// Runs an engine twice, and prints as JSON what the second run gave and how often it allocated.
//
//   probe engine.plan clouds [FILE CATEGORY SCALE]...      A point is three floats and a byte.
//   probe engine.plan tensors [FILE NAME TYPE AxBxC]...
#include <edge3d/engine.h>

#include <cstdio>
#include <deque>
#include <fstream>
#include <iterator>
#include <sstream>

#include "allocations.h"

namespace {

const std::string& contents(const char* path) {
  static std::deque<std::string> files;
  std::ifstream file(path, std::ios::binary);
  return files.emplace_back(std::istreambuf_iterator<char>(file), std::istreambuf_iterator<char>());
}

std::vector<int64_t> shape_from(const char* text) {
  std::vector<int64_t> shape;
  std::istringstream sizes(text);
  for (std::string size; std::getline(sizes, size, 'x');) shape.push_back(std::stol(size));
  return shape;
}

void print(const edge3d::Result& result) {
  std::printf(R"({"allocations": %ld, "confidence": %.9g, "is_unknown": %d, "boxes": [)",
              own_allocations.load(), result.confidence(), result.is_unknown());
  for (const edge3d::Detection& box : result.boxes) {
    std::printf("%s[%zu", &box == result.boxes.data() ? "" : ", ", box.cloud);
    for (float x : {box.x, box.y, box.z, box.length, box.width, box.height, box.yaw, box.score})
      std::printf(", %.9g", x);
    std::printf(", %zu]", box.label);
  }
  std::printf("]");
  for (const edge3d::Output& output : result.outputs) {
    std::printf(R"(, "output %s": {"type": %d, "shape": [)", output.name.c_str(), int(output.type));
    for (size_t i = 0; i < output.shape.size(); ++i)
      std::printf("%s%ld", i ? ", " : "", output.shape[i]);
    std::printf(R"(], "hex": ")");
    const size_t bytes =
        4 * output.floats.size() + 8 * output.integers.size() + output.bytes.size();
    for (size_t i = 0; i < bytes; ++i)
      std::printf("%02x", static_cast<const unsigned char*>(output.data())[i]);
    std::printf(R"("})");
  }
  std::printf("}\n");
}

}  // namespace

int main(int count, char** arguments) {
  constexpr size_t kStride = 13;
  const bool takes_clouds = arguments[2] == std::string("clouds");
  std::deque<edge3d::PointField> fields;
  std::vector<edge3d::Cloud> clouds;
  std::vector<edge3d::NamedTensor> tensors;
  for (char** item = arguments + 3; item < arguments + count; item += takes_clouds ? 3 : 4) {
    const std::string& data = contents(item[0]);
    if (takes_clouds) {
      fields.push_back(
          {"intensity", data.data() + 12, edge3d::ElementType::kUint8, std::stof(item[2])});
      clouds.push_back({data.data(), data.size() / kStride, kStride, &fields.back(), 1, item[1]});
    } else {
      tensors.push_back(
          {item[1], data.data(), shape_from(item[3]), edge3d::ElementType(std::stoi(item[2]))});
    }
  }

  edge3d::Engine engine;
  edge3d::Result result;
  edge3d::Status status = engine.open(arguments[1]);
  for (const bool is_warm : {false, true}) {
    counting = is_warm;
    if (!status.ok()) break;
    status = takes_clouds ? engine.run(clouds.data(), clouds.size(), result)
                          : engine.run(tensors, result);
  }
  counting = false;
  if (status.ok()) print(result);
  std::fputs(status.error.c_str(), stderr);
  return !status.ok();
}

// The braced forms in the manual, and those that compiled before named tensors, stay unambiguous.
[[maybe_unused]] static bool every_call_compiles(const edge3d::Engine& engine, const float* xyz,
                                                 const int64_t* index, edge3d::Result& result) {
  return engine.run({xyz, 5}, result).ok() && engine.run({xyz, 5, 16}, result).ok() &&
         engine.run(nullptr, 0, result).ok() &&
         engine.run({{"points", xyz, {1, 5, 3}}}, result).ok() &&
         engine.run({{"points", xyz, {1, 5, 3}}, {"category", index, {1}}}, result).ok();
}
