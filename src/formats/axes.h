#pragma once

#include <cstddef>
#include <vector>

#include "base/sample.h"

namespace trainer {

/// Where an axis of the result comes from.
struct AxisOrigin {
  std::size_t axis = 0;
  bool flipped = false;

  bool operator==(const AxisOrigin&) const = default;
};
using AxisOrder = std::vector<AxisOrigin>;

/// Transposes and flips the leading axes. Those that `order` does not reach stay in place.
void reorder_axes(Sample& sample, AxisOrder order);

void move_first_axis_last(Sample& sample);

/// From column-major order to row-major order.
void reverse_axes(Sample& sample);

inline Shape reversed(const Shape& shape) { return {shape.rbegin(), shape.rend()}; }

}  // namespace trainer
