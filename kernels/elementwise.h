#pragma once

#include "kernels/scalar_ops.h"
#include "kernels/strided.h"

namespace trainer::kernels {

struct Fill {
  Values y;
  float value;

  TRAINER_DESCRIBE_STORED(y)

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

/// An element-wise operation that is not fused. It is the plain definition that fused groups are
/// compared with, and the way out where one cannot run. One row an element.
struct ApplyScalarOp : RowKernel {
  RowAxes axes;
  Divisor columns;
  Strided arguments[3];
  float numbers[3];  ///< For the arguments that have no array.
  Values y;
  ScalarOp op;

  TRAINER_INLINE void run(int index) const {
    int row = index;
    const int column = columns.take_digit(row);
    const auto argument = [&](int a) {
      return arguments[a].values ? arguments[a].load<1>(axes, {row, column, index})[0] : numbers[a];
    };
    y.set(index, evaluate(op, argument(0), argument(1), argument(2)));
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
