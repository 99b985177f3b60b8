// AVX2's inner loop for layers with many windows. It has no popcount, only a 16-entry look-up, so
// XOR, nibble split, look-up and add take four instructions for 4 bits of 32 channels. Here the
// input chooses the table and the weights index it, and each entry holds the counts of two
// windows in its nibbles, which brings the same work down to 1.4 instructions for each window.
#pragma once

#include <array>
#include <bit>

#include "core/variant.h"
#include "cpu/scratch.h"
#include "ops/binary_conv/cpu/mismatches.h"

namespace edge3d {
namespace {

#ifdef EDGE3D_AVX2
constexpr int kNibbles = kWordBits / 4;

// At [a + 16 b][w]: the bits of w that differ from a, plus 16 times those that differ from b.
alignas(64) constexpr auto kPairCounts = [] {
  std::array<uint8_t, 256 * 16> counts{};
  for (unsigned i = 0; i < counts.size(); ++i)
    counts[i] = std::popcount((i ^ i >> 4) & 15) + 16 * std::popcount((i ^ i >> 8) & 15);
  return counts;
}();

class WindowPairs {
 public:
  static constexpr int kMaxDepth = 2047;  // A window's count must fit 16 bits.

  explicit WindowPairs(const Staged& staged)
      : offsets_(staged.offsets), depth_(staged.depth), step_(staged.pair_step) {
    thread_local Scratch<Tables> scratch;
    Tables* tables = scratch.reserve(staged.leading + kLanes);
    for (int i = 0; i < staged.leading; i += kLanes) {
      const Words next = i + step_ < staged.count ? load(staged.words + i + step_) : Words{};
      choose_tables(load(staged.words + i), next, tables + i);
    }
    tables_ = tables;
  }

  // Puts each nibble of a word's 32 channels in a vector of bytes.
  void set_weights(const Word* weights) {
    thread_local Scratch<Words> scratch;
    Words* nibbles = scratch.reserve(size_t(depth_) * kNibbles);
    weights_ = nibbles;
    for (int word = 0; word < depth_; ++word, weights += kBlock) {
      for (int byte = 0; byte < 4; ++byte) {
        Words bytes{};
        for (int v = 0; v < kVectors; ++v)
          bytes |= (load(weights + v * kLanes) >> 8 * byte & 0xff) << 8 * v;
        *nibbles++ = low_nibbles(bytes);
        *nibbles++ = high_nibbles(bytes);
      }
    }
  }

  // Calls emit(window, mismatches) for each window, in order.
  template <class Emit>
  __attribute__((noinline)) void for_each(const Window* windows, int count, const Emit emit) const {
    for (const Window* end = windows + count; windows < end;) {
      const Tables* tables[kPairs];
      bool has_second[kPairs];
      const Window* next = windows;
      EDGE3D_UNROLL
      for (int i = 0; i < kPairs; ++i) {
        const Window* first = next < end ? next : windows;  // A spare pair counts them again.
        tables[i] = tables_ + first->input;
        asm("" : "+r"(tables[i]));  // Or the sum is formed again for each word.
        has_second[i] = first + 1 < end && first[1].input == first->input + step_;
        next = first + 1 + has_second[i];
      }
      Counts counts[kPairs];
      count_mismatches(tables, counts);
      for (int i = 0; i < kPairs && windows < end; ++i) {
        emit(*windows++, counts[i].of_window(0));
        if (has_second[i]) emit(*windows++, counts[i].of_window(1));
      }
    }
  }

 private:
  using Bytes = uint8_t __attribute__((vector_size(32)));
  using Shorts = uint16_t __attribute__((vector_size(32)));

  static constexpr int kPairs = 4;  // That share each load of the weights.
  static constexpr int kWordsPerByte = 255 / kWordBits;

  // For each nibble of a word and of the next window's, where their table is in kPairCounts.
  struct Tables {
    uint16_t starts[kNibbles];
  };

  // Sums of 16-bit lanes whose nibbles are n0 to n3, from the lowest. Nothing is masked off, so
  // modulo 256 the four bytes hold n0 + 16 n1, n2 + 16 n3, n1 + 16 n2 and n3.
  struct Tally {
    Bytes plain, shifted;
  };

  // n0 to n3: the first window and the second, for a lane's low byte and then for its high one.
  struct Counts {
    Shorts of_nibble[4];

    EDGE3D_INLINE void add(const Tally& tally, bool is_first) {
      const Shorts plain = (Shorts)tally.plain, shifted = (Shorts)tally.shifted;
      const Shorts sums[] = {plain, shifted, plain >> 8};
      Shorts count;
      EDGE3D_UNROLL
      for (int n = 3; n >= 0; --n) {
        count = n == 3 ? shifted >> 8 : (sums[n] - (count << 4)) & 0xff;
        of_nibble[n] = is_first ? count : of_nibble[n] + count;
      }
    }

    EDGE3D_INLINE BlockInts of_window(int window) const {
      const Words low = (Words)of_nibble[window], high = (Words)of_nibble[window + 2];
      return {{(Ints)(low & 0xffff), (Ints)(high & 0xffff), (Ints)(low >> 16), (Ints)(high >> 16)}};
    }
  };

  static EDGE3D_INLINE void choose_tables(Words first, Words second, Tables* tables) {
    const auto both = [](Words a, Words b) {
      // The two unpackings below work within halves, and this order undoes that.
      const __m256i order = _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7);
      return _mm256_permutevar8x32_epi32((__m256i)(a | b << 4), order);
    };
    const __m256i low = both(low_nibbles(first), low_nibbles(second));
    const __m256i high = both(high_nibbles(first), high_nibbles(second)), zero{};
    for (const __m256i bytes : {_mm256_unpacklo_epi8(low, high), _mm256_unpackhi_epi8(low, high)}) {
      store(tables, (Shorts)_mm256_unpacklo_epi8(bytes, zero) << 4);
      store(tables + 2, (Shorts)_mm256_unpackhi_epi8(bytes, zero) << 4);
      tables += 4;
    }
  }

  EDGE3D_INLINE void count_mismatches(const Tables* const (&tables)[kPairs],
                                      Counts (&counts)[kPairs]) const {
    int word = 0;
    const auto add_tally = [&](bool is_first) __attribute__((always_inline)) {
      Tally tallies[kPairs] = {};
      const int end = lesser(word + kWordsPerByte, depth_);
      do {
        // A nibble holds the sum of three counts.
        add_nibbles<0, 3>(tables, word, tallies);
        add_nibbles<3, 6>(tables, word, tallies);
        add_nibbles<6, 8>(tables, word, tallies);
      } while (++word < end);
      EDGE3D_UNROLL
      for (int i = 0; i < kPairs; ++i) counts[i].add(tallies[i], is_first);
    };
    add_tally(true);
    while (word < depth_) add_tally(false);
  }

  template <int Begin, int End>
  EDGE3D_INLINE void add_nibbles(const Tables* const (&tables)[kPairs], int word,
                                 Tally (&tallies)[kPairs]) const {
    const int64_t offset = offsets_[word];
    EDGE3D_UNROLL
    for (int i = 0; i < kPairs; ++i) {
      Bytes sum{};
      EDGE3D_UNROLL
      for (int n = Begin; n < End; ++n) {
        const auto table = load_as<__m128i>(&kPairCounts[tables[i][offset].starts[n]]);
        sum += (Bytes)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(table),
                                          (__m256i)weights_[word * kNibbles + n]);
      }
      tallies[i].plain += sum;
      tallies[i].shifted += (Bytes)((Shorts)sum >> 4);
      // Left free to reorder the sums, the compiler runs out of registers.
      asm volatile("" : "+x"(tallies[i].plain), "+x"(tallies[i].shifted));
    }
  }

  const int32_t* offsets_;
  int depth_, step_;
  const Tables* tables_;
  const Words* weights_ = nullptr;
};
#endif

// Calls run(counter) with the faster of the two. `pairs_pay` says that enough windows come in pairs
// to make up for preparing the operands.
template <class Run>
void with_counter(const Staged& staged, [[maybe_unused]] bool pairs_pay, const Run& run) {
#ifdef EDGE3D_AVX2
  if (staged.depth <= WindowPairs::kMaxDepth && use_large_variant(pairs_pay))
    return run(WindowPairs(staged));
#endif
  run(SingleWindows(staged));
}

}  // namespace
}  // namespace edge3d
