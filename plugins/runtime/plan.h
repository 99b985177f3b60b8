// engine.plan and the manifest inside it. edge3d/manifest.py writes it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace edge3d {

struct Port {
  std::string name;
  std::string dtype;
  std::vector<int64_t> shape;  // -1 for an axis of any size.
  std::string layout;          // "BNC" or "BCN" for a cloud.
  bool absent_rows_safe = false;
  bool is_centred = false;
  float grid_side = 0;  // In metres, where it is fixed.
};

struct Plan {
  std::string bytes;
  std::string backend;
  std::vector<Port> inputs, outputs;
  std::vector<std::string> labels;

  // Throws unless the file is whole.
  static Plan read(const std::string& path);
};

}  // namespace edge3d
