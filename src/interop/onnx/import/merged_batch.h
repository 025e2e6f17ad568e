#pragma once

// Models merge the batch with heads, windows or steps, and split it off again. A flow always keeps
// the batch apart, and only tells how ONNX sees it.

#include "interop/onnx/import/layout.h"

namespace trainer::onnx::importing {

/// The same flow, seen in another way. Without a merge, it is seen with all axes of its `shape`.
Flow seen_with(Flow x, const std::optional<Merge>& merge);
inline Flow unmerged(const Flow& x) { return seen_with(x, std::nullopt); }
/// A flow whose batch has size 1, seen in a shape that has no axis for the batch.
Flow with_hidden_batch(Call& call, const Flow& x, const Shape& seen);
inline Flow with_hidden_batch(Call& call, const Flow& x) {
  return with_hidden_batch(call, x, x.seen_shape());
}

inline bool has_batch(const Flow& x, std::size_t seen_axis) {
  return std::ranges::count(x.seen_axes().at(seen_axis), x.batch_axis()) > 0;
}
/// The axis of `x.shape` that ONNX sees there. Refuses one that is merged with the batch.
std::size_t own_axis(const Flow& x, std::size_t seen_axis);

/// Of operands that broadcast, the flow whose batch the others must follow, with the rank of all.
Flow frame_of(Call& call, const Values& operands);

/// A value that broadcasts against the frame as ONNX sees them, with the axes of `frame.shape`. A
/// flow comes unmerged. A constant may still lack axes in front.
Value lined_up(Call& call, const Value& value, const Flow& frame);

}  // namespace trainer::onnx::importing
