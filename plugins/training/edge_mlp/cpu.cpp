#include <algorithm>

#include "cpu/scratch.h"
#include "ops/edge_conv/products.h"
#include "training/activation.h"
#include "training/edge_mlp/edge_mlp.h"

namespace edge3d {
namespace {

static_assert(kChunkEdges % kRows == 0 && kChannelStep % kPanelPair == 0);

constexpr int kTableSize = kChunkEdges * kPitch;  // A row of channels for each edge of a chunk.
constexpr float kNoBias[kMaxEdgeWidth] = {};

// Lays out weight(out, in) as `multiply_dense` reads it.
template <class Weight>
EdgeLayer in_panels(int channels, int out_channels, const float* bias, float* panels,
                    const Weight& weight) {
  for (int out = 0; out < out_channels; ++out) {
    for (int in = 0; in < channels; ++in)
      panels[(out / kPanel * channels + in) * kPanel + out % kPanel] = weight(out, in);
  }
  return {channels, out_channels, panels, bias};
}

// Takes a few centres of one cloud at a time through the layers, and back.
class Chunks {
 public:
  explicit Chunks(const EdgeMlpProblem& problem) : problem_(problem) {
    thread_local Scratch<float> table_scratch, panel_scratch;
    const int last = problem.layer_count, size = (2 * last + 2) * kTableSize;
    tables_ = table_scratch.reserve(size);
    std::fill_n(tables_, size, 0.0f);  // Products run on to a whole tile of rows.
    float* panels = panel_scratch.reserve(2 * problem.start_of(last));
    for (int i = 0; i < last; ++i) {
      const int in = problem.widths[i], out = problem.widths[i + 1];
      const float* weights = problem.parameters + problem.start_of(i);
      layers_[i] = in_panels(in, out, weights + in * out, panels,
                             [=](int o, int c) { return weights[o * in + c]; });
      transposed_[i] = in_panels(out, in, kNoBias, panels + in * out,
                                 [=](int c, int o) { return weights[o * in + c]; });
      panels += 2 * in * out;
    }
  }

  // Calls visit() for each chunk of a cloud, with the last layer's input ready.
  template <class Visit>
  void for_each(int64_t item, const Visit& visit) {
    const int step = kChunkEdges / problem_.k;
    for (int first = 0; first < problem_.centres; first += step) {
      first_row_ = item * problem_.centres + first;
      centres_ = lesser(step, problem_.centres - first);
      gather();
      for (int i = 1; i < problem_.layer_count; ++i) {
        multiply_dense<false>(layers_[i - 1], 0, activations(i - 1), edges(), values(i));
        for_each_vector(i, [z = values(i), h = activations(i), kind = problem_.activation](int at) {
          store(h + at, activate(kind, load(z + at)));
        });
      }
      visit();
    }
  }

  void pool(float* output, int32_t* winners) const {
    const int last = problem_.layer_count, width = problem_.out_channels(), k = problem_.k;
    multiply_dense<false>(layers_[last - 1], 0, activations(last - 1), edges(), values(last));
    for (int centre = 0; centre < centres_; ++centre) {
      const float* rows = values(last) + centre * k * kPitch;
      for (int c = 0; c < width; c += kLanes) {
        Floats most = load(rows + c);
        Ints winner{};
        for (int n = 1; n < k; ++n) {
          const Floats value = load(rows + n * kPitch + c);
          winner = value > most ? splat(n) : winner;
          most = greater(value, most);
        }
        store(output + (first_row_ + centre) * width + c, most);
        store(winners + (first_row_ + centre) * width + c, winner);
      }
    }
  }

  void pass_back_all(const EdgeMlpGradients& gradients, float* parameter_gradients) const {
    const int last = problem_.layer_count;
    float *current = values(last), *next = activations(last);
    pass_winners(gradients, current, parameter_gradients + problem_.start_of(last - 1));
    for (int i = last - 1; i > 0; --i, std::swap(current, next)) {
      for_each_vector(i, [=, z = values(i), kind = problem_.activation](int at) {
        store(current + at, pass_back(kind, load(z + at), load(current + at)));
      });
      add_layer_gradient(i - 1, current, parameter_gradients + problem_.start_of(i - 1));
      multiply_dense<false>(transposed_[i - 1], 0, current, edges(), next);
    }
    scatter(current, gradients);
  }

 private:
  int edges() const { return centres_ * problem_.k; }
  float* values(int level) const { return tables_ + 2 * level * kTableSize; }
  float* activations(int level) const { return values(level) + kTableSize; }

  template <class Visit>
  EDGE3D_INLINE void for_each_vector(int level, const Visit visit) const {
    const int count = edges(), width = problem_.widths[level];
    for (int edge = 0; edge < count; ++edge) {
      for (int c = 0; c < width; c += kLanes) visit(edge * kPitch + c);
    }
  }

  // Calls visit(offset in a table, in the neighbour terms, in the centre terms) for each vector.
  template <class Visit>
  EDGE3D_INLINE void for_each_term(const Visit visit) const {
    const Edges all = problem_;
    const int64_t cloud = all.cloud(first_row_) - all.neighbour_terms, end = first_row_ + centres_;
    for (int64_t row = first_row_, edge = 0; row < end; ++row) {
      for (int n = 0; n < all.k; ++n, ++edge) {
        const int64_t neighbour = cloud + all.neighbour_offset(row, n);
        for (int c = 0; c < all.channels; c += kLanes)
          visit(edge * kPitch + c, neighbour + c, row * all.channels + c);
      }
    }
  }

  void gather() const {
    for_each_term([h = activations(0), kind = problem_.activation,
                   neighbours = problem_.neighbour_terms,
                   centres = problem_.centre_terms](int64_t at, int64_t neighbour, int64_t centre) {
      store(h + at, activate(kind, load(neighbours + neighbour) + load(centres + centre)));
    });
  }

  void scatter(const float* edge_gradients, const EdgeMlpGradients gradients) const {
    for_each_term([=, kind = problem_.activation, neighbours = problem_.neighbour_terms,
                   centres = problem_.centre_terms](int64_t at, int64_t neighbour, int64_t centre) {
      const Floats edge = load(neighbours + neighbour) + load(centres + centre);
      const Floats gradient = pass_back(kind, edge, load(edge_gradients + at));
      add_to(gradients.neighbour_terms + neighbour, gradient);
      add_to(gradients.centre_terms + centre, gradient);
    });
  }

  void pass_winners(const EdgeMlpGradients gradients, float* edge_gradients, float* layer) const {
    const int last = problem_.layer_count - 1, k = problem_.k;
    const int in = problem_.widths[last], out = problem_.out_channels();
    const float *weights = problem_.parameters + problem_.start_of(last), *h = activations(last);
    for_each_vector(last, [=](int at) { store(edge_gradients + at, Floats{}); });
    const float* output = gradients.output + first_row_ * out;
    const int32_t* winners = gradients.winners + first_row_ * out;
    for (int at = 0; at < centres_ * out; at += kLanes)
      add_to(layer + in * out + at % out, load(output + at));
    for_each_stretch<kIsa == Isa::kAvx512 ? 8 : 4, 4, 2>(in, [=, count =
                                                                     centres_]<int Vectors>(int c) {
      for (int o = 0; o < out; ++o) {
        Floats sums[Vectors] = {};
        for (int centre = 0; centre < count; ++centre) {
          const int edge = (centre * k + clamped(winners[centre * out + o], 0, k - 1)) * kPitch + c;
          const Floats gradient = splat(output[centre * out + o]);
          EDGE3D_UNROLL
          for (int v = 0; v < Vectors; ++v)
            sums[v] = multiply_add(gradient, load(h + edge + v * kLanes), sums[v]);
          add_scaled<Vectors>(edge_gradients + edge, gradient,
                              [=](int v) { return load(weights + o * in + c + v * kLanes); });
        }
        add_scaled<Vectors>(layer + o * in + c, splat(1.0f), [&](int v) { return sums[v]; });
      }
    });
  }

  void add_layer_gradient(int index, const float* edge_gradients, float* layer) const {
    constexpr int kOuts = kIsa == Isa::kAvx512 ? 8 : 4, kIns = 2;
    const int in = problem_.widths[index], out = problem_.widths[index + 1], count = edges();
    const float* h = activations(index);
    for (int o = 0; o < out; o += kOuts) {
      for (int c = 0; c < in; c += kIns * kLanes) {
        Floats sums[kOuts * kIns] = {};
        for (int edge = 0; edge < count * kPitch; edge += kPitch) {
          EDGE3D_UNROLL
          for (int i = 0; i < kOuts * kIns; ++i) {
            sums[i] = multiply_add(splat(edge_gradients[edge + o + i / kIns]),
                                   load(h + edge + c + i % kIns * kLanes), sums[i]);
          }
        }
        EDGE3D_UNROLL
        for (int i = 0; i < kOuts * kIns; ++i)
          add_to(layer + (o + i / kIns) * in + c + i % kIns * kLanes, sums[i]);
      }
    }
    for_each_vector(index + 1, [=](int at) {
      add_to(layer + in * out + at % kPitch, load(edge_gradients + at));
    });
  }

  const EdgeMlpProblem problem_;
  EdgeLayer layers_[kMaxEdgeLayers], transposed_[kMaxEdgeLayers];
  float* tables_;
  int64_t first_row_ = 0;
  int centres_ = 0;
};

}  // namespace

template <>
void edge_mlp_cpu<kIsa>(const EdgeMlpProblem& problem, float* output, int32_t* winners,
                        const Threads& threads) {
  threads.for_each(problem.batch, Threads::kTaskNanoseconds, [&](int64_t item) {
    Chunks chunks(problem);
    chunks.for_each(item, [&] { chunks.pool(output, winners); });
  });
}

template <>
void edge_mlp_gradient_cpu<kIsa>(const EdgeMlpProblem& problem, const EdgeMlpGradients& gradients,
                                 const Threads& threads) {
  const int64_t size = problem.start_of(problem.layer_count);
  const int64_t cloud = int64_t(problem.count) * problem.channels;
  const int64_t centres = int64_t(problem.centres) * problem.channels;
  threads.for_each(gradients.parts, Threads::kTaskNanoseconds, [&](int64_t part) {
    float* parameters = gradients.parameters + part * size;
    std::fill_n(parameters, size, 0.0f);
    Chunks chunks(problem);
    const Share share(part, gradients.parts, problem.batch);
    for (int item = share.begin; item < share.end; ++item) {
      std::fill_n(gradients.neighbour_terms + item * cloud, cloud, 0.0f);
      std::fill_n(gradients.centre_terms + item * centres, centres, 0.0f);
      chunks.for_each(item, [&] { chunks.pass_back_all(gradients, parameters); });
    }
  });
}

}  // namespace edge3d
