// Runs a CUDA grid on one host thread. Each CUDA thread is a fiber that runs until it must wait.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

namespace shim {

struct Index {
  unsigned x;
};

// The running fiber's view.
inline Index threadIdx, blockIdx, blockDim, gridDim;

// While this is set, a launch only adds its number of blocks to it. Clearing memory adds a zero.
inline std::vector<int32_t>* listed_launches;

// Blocks run one after another.
void run_grid(int blocks, int threads, size_t shared_bytes, const std::function<void()>& kernel);

void sync_block();
void* dynamic_shared_memory();

// Waits for the whole warp, and gives each lane's bytes. They stay valid until the next exchange.
struct LaneBytes {
  alignas(8) unsigned char bytes[24];
};
const LaneBytes* exchange_in_warp(const LaneBytes& mine);

}  // namespace shim
