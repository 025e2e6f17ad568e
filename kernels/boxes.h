#pragma once

// Non-maximum suppression in two launches: all pairs at once, and then a walk through the words.

#include <cstdint>

#include "kernels/math.h"
#include "kernels/team.h"

namespace trainer::kernels {

struct Box {
  float x1, y1, x2, y2;

  TRAINER_INLINE float area() const { return (x2 - x1) * (y2 - y1); }

  /// Intersection over union.
  TRAINER_INLINE float overlap(const Box& other) const {
    const auto shared = [](float low_a, float high_a, float low_b, float high_b) {
      const float length = (high_a < high_b ? high_a : high_b) - (low_a < low_b ? low_b : low_a);
      return length < 0 ? 0 : length;
    };
    const float both = shared(x1, x2, other.x1, other.x2) * shared(y1, y2, other.y1, other.y2);
    return both / (area() + other.area() - both);
  }
};

inline constexpr int kBoxesInAWord = 32;

/// For each box, a bit for each earlier box of its list that overlaps it too much. One row a word
/// of the marks, which are (lists, words, boxes).
struct MarkOverlaps : RowKernel {
  const Box* boxes;
  std::uint32_t* marks;
  Divisor count, words;
  float threshold;

  TRAINER_INLINE void run(int row) const {
    int rest = row;
    const int self = count.take_digit(rest);
    const int first = words.take_digit(rest) * kBoxesInAWord;
    const int list = rest * count.value();
    const int earlier = self - first;
    const Box box = boxes[list + self];
    std::uint32_t bits = 0;
    for (int bit = 0; bit < earlier && bit < kBoxesInAWord; ++bit) {
      bits |= (box.overlap(boxes[list + first + bit]) > threshold ? 1U : 0U) << bit;
    }
    marks[row] = bits;
  }
};

/// Keeps each box that no kept one has marked. One thread settles the boxes of a word among
/// themselves, and then all threads drop what the survivors overlap. One row a list.
struct SuppressNonMaxima : BlockKernel {
  const std::uint32_t* marks;
  std::uint32_t* kept_bits;
  float* kept;
  int count, words;

  template <class Block>
  TRAINER_INLINE void run(const Block& block, int list) const {
    float* is_kept = kept + std::ptrdiff_t{list} * count;
    block.for_each(0, count, [&](int box) { is_kept[box] = 1; });
    for (int word = 0; word < words; ++word) {
      const std::uint32_t* rivals = marks + std::ptrdiff_t{list * words + word} * count;
      const int first = word * kBoxesInAWord;
      block.for_each(0, 1, [&](int) {
        std::uint32_t bits = 0;
        const int boxes = count - first < kBoxesInAWord ? count - first : kBoxesInAWord;
        for (int bit = 0; bit < boxes; ++bit) {
          const std::uint32_t is_alive = is_kept[first + bit] != 0 ? 1 : 0;
          bits |= ((rivals[first + bit] & bits) == 0 ? is_alive : 0) << bit;
        }
        kept_bits[list * words + word] = bits;
      });
      const std::uint32_t survivors = kept_bits[list * words + word];
      block.for_each(first, count, [&](int box) {
        is_kept[box] = (rivals[box] & survivors) == 0 ? is_kept[box] : 0;
      });
    }
  }
};

}  // namespace trainer::kernels
