#include "cpu/simd.h"
#include "ops/pack/pack.h"

namespace edge3d {
namespace {

// The channels of one word.
struct Channels {
  const float* directions;
  const float* thresholds;
  int count;

  Word bit(int channel, float value) const {
    return Word{value * directions[channel] >= thresholds[channel]} << channel;
  }
};

// Channels are adjacent: vectors run across them.
Word pack_pixel(const Channels& channels, const float* input) {
  Word word = 0;
  int c = 0;
  for (; c + kLanes <= channels.count; c += kLanes) {
    word |=
        to_bits(load(input + c) * load(channels.directions + c) >= load(channels.thresholds + c))
        << c;
  }
  for (; c < channels.count; ++c) word |= channels.bit(c, input[c]);
  return word;
}

// Channels are planes: vectors run across pixels.
void pack_planes(const Channels& channels, const float* input, int pixels, Word* output,
                 int output_step) {
  int pixel = 0;
  for (; pixel + kLanes <= pixels; pixel += kLanes) {
    Words words{};
    for (int c = 0; c < channels.count; ++c) {
      const Floats values = load(input + c * pixels + pixel);
      words |= (Words)(values * channels.directions[c] >= channels.thresholds[c]) & (Word{1} << c);
    }
    for (int lane = 0; lane < kLanes; ++lane) output[(pixel + lane) * output_step] = words[lane];
  }
  for (; pixel < pixels; ++pixel) {
    Word word = 0;
    for (int c = 0; c < channels.count; ++c) word |= channels.bit(c, input[c * pixels + pixel]);
    output[pixel * output_step] = word;
  }
}

}  // namespace

template <>
void pack_cpu<kIsa>(const PackProblem& problem, const Threads& threads) {
  const int words = words_for(problem.channels), pixels = problem.pixels;
  threads.for_each(problem.outer, 0.1 * problem.channels * pixels, [&](int64_t outer) {
    for (int word = 0; word < words; ++word) {
      const int first = word * kWordBits;
      const Channels channels{problem.directions + first, problem.thresholds + first,
                              lesser(kWordBits, problem.channels - first)};
      const float* input = problem.input + (outer * problem.channels + first) * pixels;
      Word* output = problem.output + outer * pixels * words + word;
      if (pixels == 1) {
        *output = pack_pixel(channels, input);
      } else {
        pack_planes(channels, input, pixels, output, words);
      }
    }
  });
}

}  // namespace edge3d
