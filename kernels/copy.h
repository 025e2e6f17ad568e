#pragma once

#include "kernels/values.h"

namespace trainer::kernels {

/// Fills a dense y from a strided x: it permutes axes, crops, and pads their ends with zeros.
/// One row an element of y.
struct Rearrange : RowKernel {
  static constexpr int kAxes = 5;
  struct Axis {
    Divisor size;     ///< In y.
    int present = 1;  ///< In x.
    int stride = 0;   ///< In x.
  };
  Values x, y;
  Axis axes[kAxes];

  TRAINER_INLINE void run(int row) const {
    int rest = row;
    int source = 0;
    for (int a = kAxes - 1; a >= 0; --a) {
      const int coordinate = axes[a].size.take_digit(rest);
      if (coordinate >= axes[a].present) return y.set(row, 0);
      source += coordinate * axes[a].stride;
    }
    y.set(row, x.get(source));
  }
};

}  // namespace trainer::kernels
