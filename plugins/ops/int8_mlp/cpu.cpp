#include <algorithm>

#include "core/variant.h"
#include "cpu/scratch.h"
#include "ops/int8_mlp/byte_products.h"

namespace edge3d {
namespace {

// Consecutive rows of one group.
struct Run {
  int64_t group;
  int count;
  bool is_first;
};

struct Chunk {
  ByteStrip bytes[2][kMaxInt8Channels / kStrip];
  SumStrip strip;
  Run runs[kChunk];
  int run_count, rows;
};

// A stage's vectors for one strip, in registers as far as they fit.
struct StripScales {
  EDGE3D_INLINE StripScales(const Int8Stage& stage, int first) : slope(stage.slope) {
    EDGE3D_UNROLL
    for (int v = 0; v < kStripVectors; ++v) {
      scale[v] = load(stage.scale + first + v * kLanes);
      bias[v] = load(stage.bias + first + v * kLanes);
      zero[v] = load(stage.zero + first + v * kLanes);
    }
  }

  EDGE3D_INLINE Floats of_sums(Ints sums, int c) const {
    return __builtin_convertvector(sums, Floats) * scale[c / kLanes] + bias[c / kLanes];
  }

  // Clamping at zero is itself a ReLU.
  template <bool Signed, class Value>
  EDGE3D_INLINE void quantize(int32_t* quads, const Value& value) const {
    if (slope == 0) return store_bytes<Signed>(quads, value);
    store_bytes<Signed>(quads, [&](int c) __attribute__((always_inline)) {
      return activated(value(c), slope) + zero[c / kLanes];
    });
  }

  Floats scale[kStripVectors], bias[kStripVectors], zero[kStripVectors];
  float slope;
};

// Where a chunk's rows come from. An edge is its row plus its centre's term.
struct Sources {
  const float *rows[kChunk], *centres[kChunk];
};

template <bool Signed>
void quantize_input(const Int8Stage& input, bool has_centres, const Sources& sources, int rows,
                    ByteStrip* bytes) {
  for (int first = 0; first < input.width; first += kStrip, ++bytes) {
    const StripScales scales(input, first);
    const int count = lesser(kStrip, input.width - first);
    float ends[2][kStrip] = {};
    for (int row = 0; row < rows; ++row) {
      const float *values = sources.rows[row] + first, *centre = sources.centres[row] + first;
      if (count < kStrip) {
        std::copy_n(values, count, ends[0]), std::copy_n(centre, count, ends[1]);
        values = ends[0], centre = ends[1];
      }
      scales.quantize<Signed>(bytes->quads[row], [&](int c) __attribute__((always_inline)) {
        return (has_centres ? load(values + c) + load(centre + c) : load(values + c)) *
               scales.scale[c / kLanes];
      });
    }
  }
}

template <bool Signed>
void quantize_sums(const Int8Stage& stage, int first, const SumStrip& strip, int rows,
                   ByteStrip& bytes) {
  const StripScales scales(stage, first);
  for (int row = 0; row < rows; ++row) {
    scales.quantize<Signed>(bytes.quads[row], [&](int c) __attribute__((always_inline)) {
      return scales.of_sums(load(strip.sums[row] + c), c);
    });
  }
}

// No scale is negative, so the maximum can be taken of the sums.
void write_output(const Int8MlpProblem& problem, int first, const Chunk& chunk) {
  const StripScales scales(problem.last(), first);
  const int width = problem.last().width, count = lesser(kStrip, width - first);
  const auto* sums = chunk.strip.sums;
  float end[kStrip] = {};
  for (const Run& run : std::span(chunk.runs, chunk.run_count)) {
    Ints most[kStripVectors];
    EDGE3D_UNROLL
    for (int v = 0; v < kStripVectors; ++v) most[v] = load(sums[0] + v * kLanes);
    for (int n = 1; n < run.count; ++n) {
      EDGE3D_UNROLL
      for (int v = 0; v < kStripVectors; ++v)
        most[v] = greater(most[v], load(sums[n] + v * kLanes));
    }
    sums += run.count;
    float *output = problem.output + run.group * width + first,
          *target = count < kStrip ? end : output;
    if (count < kStrip && !run.is_first) std::copy_n(output, count, end);
    EDGE3D_UNROLL
    for (int c = 0; c < kStrip; c += kLanes) {
      const Floats value = activated(scales.of_sums(most[c / kLanes], c), scales.slope);
      store(target + c, run.is_first ? value : greater(value, load(target + c)));
    }
    if (count < kStrip) std::copy_n(end, count, output);
  }
}

// The last layer's output channels that one task computes.
struct Columns {
  int first, end;
};

template <class Products>
void run_layers(const Int8MlpProblem& problem, Columns columns, const Sources& sources,
                Chunk& chunk) {
  quantize_input<Products::kSigned>(problem.input, !problem.rows, sources, chunk.rows,
                                    chunk.bytes[0]);
  const int last = problem.layer_count - 1;
  for (int i = 0; i < last; ++i) {
    const Int8Layer& layer = problem.layers[i];
    for (int first = 0; first < layer.width; first += kStrip) {
      multiply<Products>(layer, first, chunk.bytes[i % 2], chunk.rows, chunk.strip);
      quantize_sums<Products::kSigned>(layer, first, chunk.strip, chunk.rows,
                                       chunk.bytes[1 - i % 2][first / kStrip]);
    }
  }
  for (int first = columns.first; first < columns.end; first += kStrip) {
    multiply<Products>(problem.last(), first, chunk.bytes[last % 2], chunk.rows, chunk.strip);
    write_output(problem, first, chunk);
  }
}

using RunLayers = decltype(&run_layers<DotProducts>);

RunLayers best_kernel() {
  if constexpr (kIsa == Isa::kAvx512) {
    return run_layers<DotProducts>;
  } else if constexpr (kIsa == Isa::kPortable) {
    return run_layers<HalfProducts>;
  } else {
    return has_dot_products() && use_large_variant(true) ? run_layers<DotProducts>
                                                         : run_layers<HalfProducts>;
  }
}

void run_groups(const Int8MlpProblem& problem, int64_t group, int64_t end, Columns columns) {
  thread_local Scratch<Chunk> scratch;
  Chunk& chunk = *scratch.reserve(1);
  const RunLayers kernel = best_kernel();
  const Edges& edges = problem.edges;
  const int channels = problem.input.width;
  Sources sources;
  for (int done = 0; group < end;) {
    int rows = 0;
    for (chunk.run_count = 0; rows < kChunk && group < end;) {
      const int total = problem.rows ? problem.group_size : edges.distinct(group), start = rows;
      const bool is_first = done == 0;
      if (problem.rows) {
        for (; done < total && rows < kChunk; ++done, ++rows) {
          sources.rows[rows] = problem.rows + (group * total + done) * channels;
          sources.centres[rows] = sources.rows[rows];
        }
      } else {
        const float *cloud = edges.cloud(group), *centre = edges.centre(group);
        for (; done < total && rows < kChunk; ++done) {
          const float* neighbour = cloud + edges.neighbour_offset(group, done);
          if (rows > start && edges.are_alike(neighbour, sources.rows[rows - 1])) continue;
          sources.rows[rows] = neighbour, sources.centres[rows++] = centre;
        }
      }
      chunk.runs[chunk.run_count++] = {group, rows - start, is_first};
      if (done == total) done = 0, ++group;
    }
    chunk.rows = rows;
    kernel(problem, columns, sources, chunk);
  }
}

}  // namespace

template <>
void int8_mlp_cpu<kIsa>(const Int8MlpProblem& problem, const Threads& threads) {
  constexpr double kNanosecondsEach = 0.006;  // Of a product.
  double products = 0;
  for (const Int8Layer& layer : std::span(problem.layers, problem.layer_count))
    products += layer.quads * kQuad * layer.padded();
  // A task is whole chunks, where groups are small enough. A lone layer on a few large groups, such
  // as whole clouds, is shared out by its output channels too.
  const int groups = problem.group_size == 1 ? kChunk : ceil_div(8 * kChunk, problem.group_size);
  const int64_t bands = ceil_div(problem.groups, groups);
  const int width = problem.last().width;
  const int step = problem.layer_count == 1 && bands < 8 ? 16 * kStrip : width;
  const int parts = ceil_div(width, step);
  threads.for_each(bands * parts, kNanosecondsEach * products * problem.group_size * groups / parts,
                   [&](int64_t task) {
                     const int64_t first = task / parts * groups;
                     const int column = int(task % parts) * step;
                     run_groups(problem, first, lesser(first + groups, problem.groups),
                                {column, lesser(column + step, width)});
                   });
}

}  // namespace edge3d
