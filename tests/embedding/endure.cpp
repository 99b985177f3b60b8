// Runs frames of varying size through one engine, then the same from eight threads, and prints
// JSON.
//
//   endure engine.plan FRAMES
#include <edge3d/engine.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <random>
#include <thread>

#include "allocations.h"

namespace {

long resident_bytes() {
  long size = 0, resident = 0;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return resident * 4096;
}

constexpr size_t kMostPoints = 3000, kKinds = 64;

}  // namespace

int main(int, char** argv) {
  edge3d::Engine engine;
  if (!engine.open(argv[1]).ok()) return 1;
  std::mt19937 random(0);
  std::vector<float> points(4 * (kMostPoints + kKinds));
  for (float& value : points) value = std::normal_distribution<float>()(random);
  const auto frame = [&](size_t n) {
    return edge3d::Cloud{&points[4 * (n % kKinds)],
                         n < kKinds ? kMostPoints - 46 * n : 1 + random() % kMostPoints, 16};
  };

  edge3d::Result result;
  std::vector<std::vector<float>> expected;
  const auto count_allocations = [&] {
    own_allocations = 0, counting = true;
    for (size_t n = 0; n < kKinds; ++n) {
      if (!engine.run(frame(n), result).ok()) std::exit(1);
      if (expected.size() < kKinds) expected.push_back(result.outputs[0].floats);
    }
    counting = false;
    return own_allocations.load();
  };
  const long cold = count_allocations(), warm = count_allocations();

  std::vector<float> microseconds(std::atol(argv[2]), 1);
  long settled = 0;
  for (size_t n = 0; n < microseconds.size(); ++n) {
    if (n == microseconds.size() / 4) settled = resident_bytes();
    const auto start = std::chrono::steady_clock::now();
    if (!engine.run(frame(kKinds + n), result).ok()) return 1;
    microseconds[n] =
        std::chrono::duration<float, std::micro>(std::chrono::steady_clock::now() - start).count();
  }
  const long growth = resident_bytes() - settled;

  std::atomic<long> wrong = 0;
  std::vector<std::thread> threads;
  for (int t = 0; t < 8; ++t) {
    threads.emplace_back([&, t] {
      edge3d::Result own;
      for (size_t n = t; n < 5 * kKinds; ++n) {
        wrong += !engine.run(frame(n % kKinds), own).ok() ||
                 own.outputs[0].floats != expected[n % kKinds];
      }
    });
  }
  for (std::thread& thread : threads) thread.join();

  std::sort(microseconds.begin(), microseconds.end());
  const auto at = [&](double share) {
    return microseconds[size_t(share * (microseconds.size() - 1))];
  };
  std::printf(
      R"({"cold_allocations": %ld, "warm_allocations": %ld, "growth_bytes": %ld, "wrong": %ld, )"
      R"("microseconds": {"p50": %.0f, "p99": %.0f, "p99.9": %.0f, "max": %.0f}})",
      cold, warm, growth, wrong.load(), at(0.5), at(0.99), at(0.999), at(1));
}
