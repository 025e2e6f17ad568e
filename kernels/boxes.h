#pragma once

// Non-maximum suppression in two launches: all pairs at once, and then one quick walk.

#include <cstdint>

#include "kernels/math.h"
#include "kernels/values.h"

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

/// For each box, a bit for each earlier box of its list that overlaps it too much. One row a word.
struct MarkOverlaps : RowKernel {
  const Box* boxes;
  std::uint32_t* marks;
  Divisor count, words;
  float threshold;

  TRAINER_INLINE void run(int row) const {
    int self = row;
    const int first = words.take_digit(self) * kBoxesInAWord;
    const int list = count.divide(self) * count.value();
    const int earlier = self - list - first;
    const Box box = boxes[self];
    std::uint32_t bits = 0;
    for (int bit = 0; bit < earlier && bit < kBoxesInAWord; ++bit) {
      bits |= (box.overlap(boxes[list + first + bit]) > threshold ? 1U : 0U) << bit;
    }
    marks[row] = bits;
  }
};

/// Keeps each box that no kept one has marked. One row a list.
struct Suppress : RowKernel {
  const std::uint32_t* marks;
  std::uint32_t* kept_bits;
  Values kept;
  int count, words;

  TRAINER_INLINE void run(int row) const {
    const int own_bits = row * words;
    for (int word = 0; word < words; ++word) kept_bits[own_bits + word] = 0;
    for (int box = 0; box < count; ++box) {
      const int last = box / kBoxesInAWord;
      std::uint32_t rivals = 0;
      for (int word = 0; word <= last; ++word) {
        rivals |= marks[(row * count + box) * words + word] & kept_bits[own_bits + word];
      }
      kept_bits[own_bits + last] |= (rivals == 0 ? 1U : 0U) << (box % kBoxesInAWord);
      kept.set(row * count + box, rivals == 0 ? 1 : 0);
    }
  }
};

}  // namespace trainer::kernels
