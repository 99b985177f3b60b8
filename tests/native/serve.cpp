// Runs operators for the tests, in a process of its own: under sanitizers, or under qemu. Every
// buffer has its exact size and starts out as garbage.
//
// Request: a line "<operator> <isa or cuda> <variant> <input count> <attributes>", then tensors.
// Reply: a line with the output count or an error, then tensors.
// With "launches" in place of "cuda", nothing runs, and the one output lists each launch's blocks.
// A tensor is an edge3d_tensor, then its data.
#include <iostream>
#include <sstream>
#include <string>
#include <vector>

#include "hosts/c_api/edge3d_ops.h"
#include "shim/fibers.h"

namespace {

using Buffer = std::vector<char>;

Buffer buffer_for(const edge3d_tensor& tensor) {
  size_t bytes = tensor.type == 7 ? 8 : 4;
  for (int axis = 0; axis < tensor.rank; ++axis) bytes *= tensor.shape[axis];
  return Buffer(bytes, char(0xA5));
}

void check(const char* error) {
  if (error) throw std::runtime_error(error);
}

void run(const edge3d_operator* op, const std::string& device,
         const std::vector<edge3d_tensor>& inputs, std::vector<Buffer>& buffers) {
  std::vector<edge3d_tensor> outputs(edge3d_output_count(op));
  size_t workspace_bytes = 0;
  check(edge3d_infer(op, inputs.data(), inputs.size(), outputs.data(), &workspace_bytes));
  for (const edge3d_tensor& output : outputs) buffers.push_back(buffer_for(output));
  std::vector<void*> addresses;
  for (Buffer& buffer : buffers) addresses.push_back(buffer.data());
  if (device == "cuda" || device == "launches") {
    std::vector<int32_t> launches;
    shim::listed_launches = device == "launches" ? &launches : nullptr;
    Buffer workspace(workspace_bytes, char(0xA5));
    check(edge3d_run_cuda(op, inputs.data(), inputs.size(), addresses.data(), workspace.data(),
                          nullptr));
    if (shim::listed_launches) {
      outputs = {{.type = 6, .rank = 1, .shape = {int64_t(launches.size())}}};
      const auto* bytes = reinterpret_cast<const char*>(launches.data());
      buffers[inputs.size()].assign(bytes, bytes + sizeof(int32_t) * launches.size());
    }
  } else {
    check(edge3d_select_isa(device.c_str()));
    check(edge3d_run_cpu(op, inputs.data(), inputs.size(), addresses.data(), 2));
  }
  std::cout << outputs.size() << '\n';
  for (size_t i = 0; i < outputs.size(); ++i) {
    std::cout.write(reinterpret_cast<char*>(&outputs[i]), sizeof outputs[i]);
    std::cout.write(buffers[inputs.size() + i].data(), buffers[inputs.size() + i].size());
  }
}

}  // namespace

int main() {
  std::ios::sync_with_stdio(false);
  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream request(line);
    std::string name, device, variant, attributes;
    size_t count = 0;
    std::getline(request >> name >> device >> variant >> count, attributes);
    std::vector<edge3d_tensor> inputs(count);
    std::vector<Buffer> buffers;
    for (edge3d_tensor& input : inputs) {
      std::cin.read(reinterpret_cast<char*>(&input), sizeof input);
      Buffer& buffer = buffers.emplace_back(buffer_for(input));
      std::cin.read(buffer.data(), buffer.size());
    }

    edge3d_operator* op = nullptr;
    try {
      check(edge3d_select_variant(variant.c_str()));
      check(edge3d_create(name.c_str(), attributes.c_str(), &op));
      run(op, device, inputs, buffers);
    } catch (const std::runtime_error& error) {
      std::cout << error.what() << '\n';
    }
    edge3d_destroy(op);
    std::cout.flush();
  }
}
