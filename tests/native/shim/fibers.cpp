#include "fibers.h"

#include <sanitizer/common_interface_defs.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <vector>

// swapcontext makes a system call, and a test switches fibers millions of times.
extern "C" void edge3d_switch_stack(void** save, void* resume);
asm(R"(
  .pushsection .text
  edge3d_switch_stack:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    ret
  .popsection
)");

namespace shim {
namespace {

constexpr size_t kStackBytes = 128 << 10;
constexpr int kWarp = 32;

struct Fiber;

struct Barrier {
  size_t expected = 0;
  std::vector<Fiber*> waiting;
};

struct Warp {
  Barrier barrier;
  LaneBytes lanes[2][kWarp];  // A fast lane may start the next exchange while others read this one.
};

struct Block {
  Barrier barrier;
  std::vector<Warp> warps;
  std::vector<unsigned char> shared;
};

struct Fiber {
  char* stack = nullptr;
  void* resume = nullptr;
  Block* block = nullptr;
  unsigned thread = 0;
  unsigned exchanges = 0;
};

std::deque<Fiber> fibers;  // Kept between launches, and so are their stacks.
std::deque<Fiber*> ready;
Fiber* running;
size_t unfinished;
const std::function<void()>* body;

void* scheduler_resume;
const void* scheduler_stack;
size_t scheduler_stack_bytes;

void yield() {
  __sanitizer_start_switch_fiber(nullptr, scheduler_stack, scheduler_stack_bytes);
  edge3d_switch_stack(&running->resume, scheduler_resume);
  __sanitizer_finish_switch_fiber(nullptr, &scheduler_stack, &scheduler_stack_bytes);
}

// Woken fibers go first, so one warp runs as far ahead of the others as the barriers let it.
void open_if_full(Barrier& barrier) {
  if (barrier.waiting.size() < barrier.expected) return;
  ready.insert(ready.begin(), barrier.waiting.begin(), barrier.waiting.end());
  barrier.waiting.clear();
}

void wait_at(Barrier& barrier) {
  barrier.waiting.push_back(running);
  open_if_full(barrier);
  yield();
}

// A thread that has left counts as arrived at its block's barriers, but not at its warp's.
[[noreturn]] void fiber_main() {
  __sanitizer_finish_switch_fiber(nullptr, &scheduler_stack, &scheduler_stack_bytes);
  while (true) {
    (*body)();
    --unfinished;
    --running->block->barrier.expected;
    open_if_full(running->block->barrier);
    yield();
  }
}

Fiber& fiber_number(size_t number) {
  if (number < fibers.size()) return fibers[number];
  Fiber& fiber = fibers.emplace_back();
  fiber.stack = static_cast<char*>(
      mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  // Six saved registers, then the address that `ret` takes, aligned as after a call.
  void** top = reinterpret_cast<void**>(fiber.stack + kStackBytes);
  top[-2] = reinterpret_cast<void*>(fiber_main);
  fiber.resume = top - 8;
  return fiber;
}

void run_block(unsigned index, size_t shared_bytes, bool backwards) {
  Block block{{blockDim.x, {}},
              std::vector<Warp>(blockDim.x / kWarp, Warp{{kWarp, {}}, {}}),
              std::vector<unsigned char>(shared_bytes, 0xCD)};
  blockIdx.x = index;
  for (unfinished = 0; unfinished < blockDim.x; ++unfinished) {
    Fiber& fiber = fiber_number(unfinished);
    fiber.block = &block, fiber.thread = unfinished, fiber.exchanges = 0;
    backwards ? ready.push_front(&fiber) : ready.push_back(&fiber);
  }
  while (!ready.empty()) {
    running = ready.front();
    ready.pop_front();
    threadIdx.x = running->thread;
    void* fake_stack;
    __sanitizer_start_switch_fiber(&fake_stack, running->stack, kStackBytes);
    edge3d_switch_stack(&scheduler_resume, running->resume);
    __sanitizer_finish_switch_fiber(fake_stack, nullptr, nullptr);
  }
  if (unfinished) {
    std::fputs("deadlock: some threads never reached a barrier or a warp operation\n", stderr);
    std::abort();
  }
}

}  // namespace

// Threads run forwards and backwards by turns, so a missing barrier shows whichever way it leans.
void run_grid(int blocks, int threads, size_t shared_bytes, const std::function<void()>& kernel) {
  static bool backwards = false;
  body = &kernel;
  gridDim.x = blocks, blockDim.x = threads;
  for (int block = 0; block < blocks; ++block)
    run_block(block, shared_bytes, backwards = !backwards);
}

void sync_block() { wait_at(running->block->barrier); }
void* dynamic_shared_memory() { return running->block->shared.data(); }

const LaneBytes* exchange_in_warp(const LaneBytes& mine) {
  Warp& warp = running->block->warps[running->thread / kWarp];
  LaneBytes* lanes = warp.lanes[running->exchanges++ % 2];
  lanes[running->thread % kWarp] = mine;
  wait_at(warp.barrier);
  return lanes;
}

}  // namespace shim
