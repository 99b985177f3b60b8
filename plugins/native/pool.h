#pragma once

#include <memory>

#include "core/threads.h"

namespace edge3d {

// Threads that stay awake between the steps of a frame, and sleep between frames.
//
// A caller never waits for a helper to arrive. So it works alone, and still finishes, while
// another caller has the helpers, and in a forked process, which has none.
class Pool final : public Threads {
 public:
  explicit Pool(int threads);

 private:
  struct Shared;

  void distribute(size_t count, Task task, void* state) const override;

  // Letting go of it dismisses the helpers. Null for one thread.
  std::shared_ptr<Shared> shared_;
};

}  // namespace edge3d
