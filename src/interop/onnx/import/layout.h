#pragma once

// Views of a flow, and the layers that turn a view into memory.

#include "interop/onnx/import/call.h"

namespace trainer::onnx::importing {

/// The output of a layer that holds the axes of `shape` in that order.
Flow flow_of(std::string layer, const Shape& shape, const Axes& order);
/// The output of a layer that keeps its input's shape.
Flow like(const Flow& x, std::string layer);

/// (0, 2, 3, 1), for a rank of 4.
Axes channels_last(std::size_t rank);
/// The flow's own order, but for one axis that goes to the end.
Axes with_last(const Flow& x, std::size_t axis);

/// The same values, from a layer whose axes are exactly those of `order`.
Flow arranged(Call& call, const Flow& x, const Axes& order);
inline Flow arranged(Call& call, const Flow& x) { return arranged(call, x, x.order); }
/// For an operator on (batch, channels, space...), with one to three axes of space.
Flow arranged_as_image(Call& call, const Flow& x);

// These two take axes and shapes as ONNX sees them.
Flow transposed(Flow x, const Axes& order);
/// `batch_axis` is found, unless the caller knows it.
Flow reshaped(Call& call, const Flow& x, const Shape& shape,
              std::optional<std::size_t> batch_axis = {});
/// In a batch of one, any axis of size 1 can be taken for the batch. Refuses all other moves.
Flow with_batch_at(Flow x, std::size_t axis);
void keep_batch(const Flow& x, std::size_t axis);

/// With a size for each axis of `x.shape`, which is x's or else replaces a 1.
Flow stretched(Call& call, const Flow& x, const Shape& shape);
/// The name of a layer that has x's values as they lie, in samples of that shape.
std::string stored_as(Call& call, const Flow& x, const Shape& sample);

/// An Expression layer's output, in the order of its first input, which must be `arranged`.
Flow computed(Call& call, const std::string& formula, const std::vector<Flow>& inputs,
              const Shape& shape, const std::string& role = "");
/// "x[:, :, 1:3]", for a `range` of "1:3" on the axis that lies at place 2.
std::string subscript(std::size_t place, const std::string& range);

}  // namespace trainer::onnx::importing
