#pragma once

#include "kernels/values.h"

namespace trainer::kernels {

struct Fill {
  Values y;
  float value;

  template <int N>
  TRAINER_INLINE void run(Position at) const {
    y.store(at.index, splat<N>(value));
  }
};

/// Writes a few numbers that travel with the launch, one for each row.
struct Constants : RowKernel {
  static constexpr int kMost = 32;
  Values y;
  int first;
  float values[kMost];

  TRAINER_INLINE void run(int row) const { y.set(first + row, values[row]); }
};

struct Iota : RowKernel {
  Values y;

  TRAINER_INLINE void run(int row) const { y.set(row, static_cast<float>(row)); }
};

/// y = x * scale + offset. It also copies, and converts between types.
struct Affine {
  Values x, y;
  float scale = 1;
  float offset = 0;

  template <int N>
  TRAINER_INLINE void run(Position at) const {
    y.store(at.index, x.load<N>(at.index) * scale + offset);
  }
};

struct WeightedSum {
  Values a, b, y;
  float weight_a, weight_b;

  template <int N>
  TRAINER_INLINE void run(Position at) const {
    y.store(at.index, a.load<N>(at.index) * weight_a + b.load<N>(at.index) * weight_b);
  }
};

/// Sums each column of x.
struct ColumnSums {
  Values x, sums;

  template <int N>
  TRAINER_INLINE Terms<N> terms(Position at) const {
    return {x.load<N>(at.index), splat<N>(0)};
  }
  TRAINER_INLINE void finish(int column, float sum, float /*unused*/) const {
    sums.set(column, sum);
  }
};

}  // namespace trainer::kernels
