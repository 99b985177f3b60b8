#include "core/threads.h"

#include <atomic>
#include <exception>

namespace edge3d {

// An exception that escaped a pool thread would end the process, so the first is carried back.
void Threads::run_tasks(size_t count, Task task, void* state) const {
  if (count == 1) return task(state, 0);
  struct Guarded {
    Task task;
    void* state;
    std::atomic_flag failed{};
    std::exception_ptr error{};
  } guarded{task, state};

  distribute(
      count,
      [](void* opaque, size_t index) {
        auto& work = *static_cast<Guarded*>(opaque);
        try {
          work.task(work.state, index);
        } catch (...) {
          if (!work.failed.test_and_set()) work.error = std::current_exception();
        }
      },
      &guarded);
  if (guarded.error) std::rethrow_exception(guarded.error);
}

}  // namespace edge3d
