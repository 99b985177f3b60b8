// engine.plan and the manifest inside it. edge3d/manifest.py writes it.
#pragma once

#include <string>
#include <vector>

#include "edge3d/tensors.h"

namespace edge3d {

struct Plan {
  std::string bytes;
  std::string backend;
  std::string task;  // Empty where it states none.
  std::vector<Port> inputs, outputs;
  std::vector<std::string> labels;
  float unknown_below = 0;

  // Throws unless the file is whole.
  static Plan read(const std::string& path);
};

}  // namespace edge3d
