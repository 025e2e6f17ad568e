#pragma once

// Which anchors and regions a step learns from. There are always as many rows, and flags say which
// of them count.

#include "formula/value.h"
#include "model/lowering.h"

namespace trainer::mask_rcnn {

/// A column of random numbers. In training they follow an image's place in the global batch.
/// Validation always has the same ones, so its loss depends on nothing but the weights.
Value draw_lots(Lowering& lowering, std::int64_t count);

/// Columns, with the positive rows first.
struct Draw {
  Value places;
  Value is_positive;
  Value is_valid;
  std::int64_t most_positives;
};

/// Up to `count` rows by their lots. One in `one_in` is positive, if there are enough.
Draw draw(const Value& is_positive, const Value& is_negative, const Value& lots, std::int64_t count,
          std::int64_t one_in);

/// For each box, the place of the object that it overlaps most.
Value best_matches(const Value& boxes, const Value& objects);

}  // namespace trainer::mask_rcnn
