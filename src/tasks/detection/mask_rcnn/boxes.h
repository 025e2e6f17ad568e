#pragma once

// The arithmetic of boxes, which are (batch, rows, 4): x1, y1, x2, y2.

#include "formula/value.h"

namespace trainer::mask_rcnn {

/// Below every score, so that a row that does not count sorts last.
inline constexpr float kLowest = -1e30F;
/// x where the flag is 1, and kLowest where it is 0.
Value lowest_unless(const Value& flag, const Value& x);

/// Width and height.
Value size_of(const Value& boxes);
Value area_of(const Value& boxes);
/// Whether both sides are at least so long.
Value is_at_least(const Value& boxes, float side);
Value clipped_to(const Value& boxes, const Shape& images);

/// Intersection over union of all pairs: (batch, a's rows, b's rows). An empty box overlaps none.
Value overlaps(const Value& a, const Value& b);

/// A box as the change that makes it of a reference box (Girshick et al., 2014): the shift of the
/// centre in the reference's sizes, and the logarithm of the growth, each times its weight.
struct BoxCoding {
  float shift_weight = 1;
  float growth_weight = 1;

  Value encode(const Value& boxes, const Value& references) const;
  Value decode(const Value& changes, const Value& references) const;
};

/// Whether each box survives non-maximum suppression. They must come best first.
Value survivors(const Value& boxes, float overlap);

}  // namespace trainer::mask_rcnn
