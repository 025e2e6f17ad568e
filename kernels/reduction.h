#pragma once

#include "kernels/values.h"

namespace trainer::kernels {

/// (outer, length, inner) to (outer, chunks, inner). A long axis takes several launches, which
/// keeps a GPU's threads busy and a sum's rounding small.
struct ReduceChunks {
  static constexpr int kChunk = 128;
  Values x, y;
  bool is_sum;  ///< Or else the maximum.
  Divisor chunks;
  int length, inner;

  template <int N>
  TRAINER_INLINE void run(Position at) const {
    int outer = at.row;
    const int begin = chunks.take_digit(outer) * kChunk;
    const int end = length - begin < kChunk ? length : begin + kChunk;
    auto result = splat<N>(is_sum ? 0 : -INFINITY);
    for (int i = begin; i < end; ++i) {
      const auto in = x.load<N>((outer * length + i) * inner + at.column);
      result = is_sum ? result + in : each<N>([&](int l) { return larger(result[l], in[l]); });
    }
    y.store(at.index, result);
  }
};

}  // namespace trainer::kernels
