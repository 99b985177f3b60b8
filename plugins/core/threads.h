#pragma once

#include <cstddef>
#include <cstdint>

#include "core/numeric.h"

namespace edge3d {

// The host's thread pool.
class Threads {
 public:
  // Smaller tasks lose more to waking a thread than they gain.
  static constexpr double kTaskNanoseconds = 100e3;

  using Task = void (*)(void* state, size_t index);

  // Calls body(i) for each i in [0, count). `nanoseconds` is a rough cost of one call.
  template <class Body>
  void for_each(int64_t count, double nanoseconds, const Body& body) const {
    if (count == 0) return;
    const auto group = int64_t(clamped(task_nanoseconds_ / nanoseconds, 1.0, double(count)));
    auto run_group = [&](int64_t task) {
      for (int64_t i = task * group; i < lesser(count, (task + 1) * group); ++i) body(i);
    };
    run_tasks(
        ceil_div(count, group),
        [](void* state, size_t task) { (*static_cast<decltype(run_group)*>(state))(task); },
        &run_group);
  }

 protected:
  // A pool whose threads stay awake can afford smaller tasks.
  explicit Threads(double task_nanoseconds = kTaskNanoseconds)
      : task_nanoseconds_(task_nanoseconds) {}
  ~Threads() = default;

  // Runs every task and waits for them. These tasks never throw.
  virtual void distribute(size_t count, Task task, void* state) const = 0;

 private:
  // Even a single task goes through here, so that a kernel's body is compiled only once.
  void run_tasks(size_t count, Task task, void* state) const;

  double task_nanoseconds_;
};

}  // namespace edge3d
