// Takes the C++ TensorRT runner through frames of varying size, on stand_ins/.
#include <cassert>

#include "runtime/tensorrt_session.cpp"

extern "C" nvinfer1::IPluginCreatorInterface* const* getCreators(int32_t&) { return nullptr; }

namespace edge3d {

int plugin_registrations = 0;

SharedLibrary tensorrt(int) { return SharedLibrary(nullptr); }
SharedLibrary tensorrt_plugins(int) { return SharedLibrary(nullptr); }
void* SharedLibrary::symbol(const char* name) const {
  const std::map<std::string, void*> symbols = {
      {"getPluginRegistry", (void*)getPluginRegistry},
      {"createInferRuntime_INTERNAL", (void*)createInferRuntime_INTERNAL},
      {"initLibNvInferPlugins",
       (void*)+[](void*, const char*) { return ++plugin_registrations > 0; }}};
  return symbols.at(name);
}

// Runs batches of two clouds of each count, and gives how many of the runs were graph launches.
int launches_for(const char* bytes, bool absent_rows_safe, std::initializer_list<int64_t> counts) {
  Plan plan;
  plan.bytes = bytes;
  plan.inputs = {{.name = "points",
                  .shape = {-1, -1, 3},
                  .layout = "BNC",
                  .absent_rows_safe = absent_rows_safe}};
  plan.outputs = {{.name = "sums", .shape = {-1}}};
  const auto session = open_tensorrt(plan);
  std::vector<Output> outputs(1);
  graph_launches = 0;
  for (const int64_t count : counts) {
    std::vector<float> points(3 * count, 1);
    points.resize(6 * count, 2);
    const NamedTensor input("points", points.data(), {2, count, 3});
    try {
      session->run({&input, 1}, outputs);
      assert((outputs[0].floats == std::vector{3.0f * count, 6.0f * count}));
    } catch (const Error& error) {
      assert(count > 5000 && std::strstr(error.what(), "--max-shapes"));
    }
  }
  return graph_launches;
}

}  // namespace edge3d

int main() {
  using edge3d::launches_for;
  assert(launches_for("", true, {2000, 2100, 1900, 2300, 1500}) == 4);
  assert(launches_for("", true, {2000, 2000, 4900, 5000, 6000, 4000, 4100, 10, 20}) == 4);
  assert(launches_for("", false, {2000, 2100, 2100, 2100, 2000}) == 2);
  assert(launches_for("loop", true, {2000, 2000, 2000}) == 0);
  assert(edge3d::plugin_registrations == 1);
}
