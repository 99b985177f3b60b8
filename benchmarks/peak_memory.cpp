// Prints its own peak resident memory, in kB. Built WITH_ENGINE, it first classifies a cloud.
//
//   peak_memory engine.plan CLOUD      The cloud is a file of float32 x, y, z.
#ifdef WITH_ENGINE
#include <edge3d/engine.h>
#endif

#include <fstream>
#include <iostream>
#include <iterator>
#include <string>

int main(int, char** arguments) {
  std::ifstream file(arguments[2], std::ios::binary);
  const std::string cloud(std::istreambuf_iterator<char>(file), {});
#ifdef WITH_ENGINE
  edge3d::Engine engine;
  edge3d::Result result;
  edge3d::Status status = engine.open(arguments[1]);
  if (status.ok()) status = engine.run({cloud.data(), cloud.size() / (3 * sizeof(float))}, result);
  if (!status.ok() || result.best_class() < 0) {
    std::cerr << status.error << '\n';
    return 1;
  }
#endif
  std::ifstream report("/proc/self/status");
  std::string word;
  while (report >> word && word != "VmHWM:") continue;
  report >> word;
  std::cout << word << '\n';
}
