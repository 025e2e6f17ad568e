#pragma once

#include <vector>

namespace trainer {

/// Along one axis, pixel i of a result has its centre on pixel `first + i * step` of the image that
/// it was made from.
struct AxisPlacement {
  double first = 0, step = 1;

  /// Of `count` pixels that fill the middle `extent` of the image's `size`.
  static AxisPlacement centred(double count, double extent, double size) {
    const double step = extent / count;
    return {(size - extent + step - 1) / 2, step};
  }
};

/// For each axis of space. Empty where both have the same pixels.
using Placement = std::vector<AxisPlacement>;

}  // namespace trainer
