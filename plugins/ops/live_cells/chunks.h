// Sharing a map's live cells out among threads, on the CPU.
#pragma once

#include <algorithm>
#include <ranges>

#include "ops/live_cells/live_cells.h"

namespace edge3d {
namespace {

// Consecutive rows of one batch item.
struct Chunk {
  static constexpr int kMaxRows = 192;

  int64_t item;
  int first_row, rows;
  // The chunks' ranges of cells tile the map, so each also writes the empty cells in its own.
  int first_cell, end_cell;
  int32_t cells[kMaxRows];
};

inline int count_live(const LiveMap& live, int64_t item) {
  const auto rows = std::views::iota(0, live.cells);
  const auto is_used = [&](int row) { return live.cell_of(item, row) >= 0; };
  return int(std::ranges::partition_point(rows, is_used) - rows.begin());
}

// Calls body(chunk), at least once for each batch item. Chunks are equal in their live cells, and
// so in their cost, wherever those lie. Their rows come in multiples of `step`, but for the last's.
template <class Body>
void for_each_chunk(const LiveMap& live, int batch, int step, double nanoseconds_per_row,
                    const Threads& threads, const Body& body) {
  int most = 1;
  for (int item = 0; item < batch; ++item) most = greater(most, count_live(live, item));
  const bool is_shared = most * nanoseconds_per_row > Threads::kTaskNanoseconds / 4;
  const int wanted = round_up(ceil_div(most, Chunk::kMaxRows), is_shared ? 2 : 1);
  const int size = lesser(round_up(ceil_div(most, wanted), step), Chunk::kMaxRows);
  const int chunks = ceil_div(most, size);

  // A layer lasts only a few of the usual tasks, which two threads could not finish together.
  const double nanoseconds = is_shared ? Threads::kTaskNanoseconds : size * nanoseconds_per_row;
  threads.for_each(int64_t(batch) * chunks, nanoseconds, [&](int64_t task) {
    Chunk chunk;
    chunk.item = task / chunks;
    chunk.first_row = int(task % chunks) * size;
    const int count = count_live(live, chunk.item);
    if (chunk.first_row >= greater(count, 1)) return;
    chunk.rows = lesser(size, count - chunk.first_row);
    const auto cell = [&](int row) {
      return greater(live.cell_of(chunk.item, chunk.first_row + row), 0);
    };
    for (int row = 0; row < chunk.rows; ++row) chunk.cells[row] = cell(row);
    chunk.first_cell = chunk.first_row ? cell(0) : 0;
    chunk.end_cell =
        chunk.first_row + size < count ? greater(cell(size), chunk.first_cell) : live.cells;
    body(chunk);
  });
}

}  // namespace
}  // namespace edge3d
