#include "native/pool.h"

#include <atomic>
#include <chrono>
#include <thread>

namespace edge3d {
namespace {

// Longer than most steps that one thread runs alone. Waking a helper takes a tenth of this.
constexpr std::chrono::microseconds kStayAwake{500};
constexpr double kShortTaskNanoseconds = 20e3;

// It does not yield: on a busy machine that would lose the core for several milliseconds.
template <class Condition>
bool comes_soon(const Condition& condition) {
  using Clock = std::chrono::steady_clock;
  for (const auto deadline = Clock::now() + kStayAwake; !condition();) {
    if (Clock::now() > deadline) return false;
  }
  return true;
}

}  // namespace

struct Pool::Shared {
  struct alignas(8) Range {
    uint32_t begin, end;
  };

  // The caller takes tasks from the front and helpers from the back, so that one step after
  // another finds its part of the data in the same core's cache.
  void work(bool from_front) {
    for (Range left = unclaimed.load(); left.begin < left.end;) {
      if (!unclaimed.compare_exchange_weak(left, {left.begin + from_front, left.end - !from_front}))
        continue;
      task(state, from_front ? left.begin : left.end - 1);
      --unfinished;
      left = unclaimed.load();
    }
  }

  void help() {
    for (int seen = calls; !is_dismissed; seen = calls) {
      work(false);
      if (!comes_soon([&] { return calls != seen; })) calls.wait(seen);
    }
  }

  void call_helpers() {
    ++calls;
    calls.notify_all();
  }

  std::atomic<bool> is_taken = false, is_dismissed = false;
  std::atomic<int> calls = 0;
  std::atomic<Range> unclaimed = Range{};
  std::atomic<uint32_t> unfinished = 0;
  // These stay as they are while a task is unfinished.
  Task task = nullptr;
  void* state = nullptr;
};

Pool::Pool(int threads) : Threads(threads > 1 ? kShortTaskNanoseconds : kTaskNanoseconds) {
  if (threads == 1) return;
  const auto shared = std::make_shared<Shared>();
  shared_ = {shared.get(), [shared](Shared*) {
               shared->is_dismissed = true;
               shared->call_helpers();
             }};
  for (int i = 1; i < threads; ++i) std::thread([shared] { shared->help(); }).detach();
}

void Pool::distribute(size_t count, Task task, void* state) const {
  if (!shared_ || count > UINT32_MAX || shared_->is_taken.exchange(true)) {
    for (size_t index = 0; index < count; ++index) task(state, index);
    return;
  }
  Shared& shared = *shared_;
  shared.task = task;
  shared.state = state;
  shared.unfinished = uint32_t(count);
  shared.unclaimed = {0, uint32_t(count)};
  shared.call_helpers();
  shared.work(true);
  if (!comes_soon([&] { return shared.unfinished == 0; })) {
    while (shared.unfinished > 0) std::this_thread::yield();  // A helper may need this core.
  }
  shared.is_taken = false;
}

}  // namespace edge3d
