#pragma once

// Arrays that are read or written in another order than they lie in. A stride of zero repeats an
// axis, and a negative one reverses it.

#include "kernels/values.h"

namespace trainer::kernels {

/// A launch's rows as the axes of a tensor, fastest first. Its columns are one axis more.
struct RowAxes {
  static constexpr int kMost = 8;
  int count = 0;
  Divisor sizes[kMost];
};

struct Strided {
  Values values;
  int offset = 0;
  int column_stride = 1;
  int strides[RowAxes::kMost] = {};

  TRAINER_INLINE int index(const RowAxes& axes, Position at) const {
    int found = offset + at.column * column_stride;
    for (int a = 0; a < axes.count; ++a) found += axes.sizes[a].take_digit(at.row) * strides[a];
    return found;
  }

  template <int N>
  TRAINER_INLINE Lanes<N> load(const RowAxes& axes, Position at) const {
    const int first = index(axes, at);
    if (N == 1 || column_stride == 1) return values.load<N>(first);
    if (column_stride == 0) return splat<N>(values.get(first));
    return each<N>([&](int l) { return values.get(first + l * column_stride); });
  }
};

/// The columns of `to` are adjacent.
struct CopyStrided {
  RowAxes axes;
  Strided from, to;

  template <int N>
  TRAINER_INLINE void run(Position at) const {
    to.values.store(to.index(axes, at), from.load<N>(axes, at));
  }
};

}  // namespace trainer::kernels
