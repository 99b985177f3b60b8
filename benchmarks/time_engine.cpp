// Prints the median seconds of a call through the C++ library, with the clouds in rotation.
//
//   time_engine engine.plan CLOUD...      Each cloud is a file of float32 x, y, z.
#include <edge3d/engine.h>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <iostream>
#include <iterator>

int main(int count, char** arguments) {
  using Clock = std::chrono::steady_clock;
  edge3d::Engine engine;
  edge3d::Status status = engine.open(arguments[1]);
  std::vector<std::string> clouds;
  for (int i = 2; i < count; ++i) {
    std::ifstream file(arguments[i], std::ios::binary);
    clouds.emplace_back(std::istreambuf_iterator<char>(file), std::istreambuf_iterator<char>());
  }

  edge3d::Result result;
  std::vector<double> seconds;
  const auto deadline = Clock::now() + std::chrono::milliseconds(300);
  while (status.ok() && Clock::now() < deadline) {
    for (const std::string& cloud : clouds) {
      const auto start = Clock::now();
      status = engine.run({cloud.data(), cloud.size() / (3 * sizeof(float))}, result);
      seconds.push_back(std::chrono::duration<double>(Clock::now() - start).count());
    }
  }
  if (!status.ok()) {
    std::cerr << status.error << '\n';
    return 1;
  }
  std::sort(seconds.begin(), seconds.end());
  std::cout << seconds[seconds.size() / 2] << '\n';
}
