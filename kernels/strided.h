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
    if (axes.count == 1) return found + at.row * strides[0];
    TRAINER_LANE_LOOP
    for (int a = 0; a < RowAxes::kMost; ++a) {
      if (a >= axes.count) break;
      found += (a + 1 < axes.count ? axes.sizes[a].take_digit(at.row) : at.row) * strides[a];
    }
    return found;
  }

  template <class Arrays>
  TRAINER_INLINE void describe(Arrays& arrays) {
    arrays.stored(values);
    if (column_stride != 1) return;
    arrays.offset(offset);
    for (const int stride : strides) arrays.offset(stride);
  }

  template <int N>
  TRAINER_INLINE Lanes<N> load(const RowAxes& axes, Position at) const {
    const int first = index(axes, at);
    if (N == 1 || column_stride == 1) return values.load<N>(first);
    if (column_stride == 0) return splat<N>(values.get(first));
    return each<N>([&](int l) { return values.get(first + l * column_stride); });
  }
};

/// The columns of `to` are adjacent. A null `from` gives zeros.
struct CopyStrided {
  RowAxes axes;
  Strided from, to;

  template <class Arrays>
  TRAINER_INLINE void describe(Arrays& arrays) {
    from.describe(arrays);
    to.describe(arrays);
  }

  template <int N>
  TRAINER_INLINE void run(Position at) const {
    to.values.store(to.index(axes, at), from.values ? from.load<N>(axes, at) : splat<N>(0));
  }
};

/// One of several copies that a device may run at once.
struct Copy {
  Extent extent;
  CopyStrided kernel;
};

/// Adjacent columns of a matrix.
struct Band {
  Values values;
  int width;  ///< Of the whole matrix.
  int first_column = 0;
};

inline Copy copy_of_columns(Extent extent, const Band& from, const Band& to) {
  const auto strided = [](const Band& band) {
    return Strided{band.values, band.first_column, 1, {band.width}};
  };
  return {extent, {{1}, strided(from), strided(to)}};
}

}  // namespace trainer::kernels
