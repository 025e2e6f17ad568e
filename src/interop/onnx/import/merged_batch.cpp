#include "interop/onnx/import/merged_batch.h"

#include "interop/onnx/import/rules.h"

namespace trainer::onnx::importing {
namespace {

Shape lined_up_shape(Call& call, const Shape& given, const Flow& frame) {
  const std::vector<Axes> axes = frame.seen_axes();
  const Shape seen = raised(given, axes.size());
  call.require(seen.size() == axes.size(), "has inputs whose ranks do not fit each other");
  Shape shape(frame.rank(), 1);
  for (std::size_t a = 0; a < axes.size(); ++a) {
    const bool is_merged = axes[a].size() > 1 && seen[a] != 1;
    if (is_merged && seen[a] != frame.seen_shape()[a]) keep_batch(frame, frame.batch_axis());
    for (const std::size_t axis : axes[a]) shape[axis] = is_merged ? frame.shape[axis] : seen[a];
  }
  return shape;
}

/// An exporter repeats a mask for each sample, and adds a parameter to it. Each operand is lined up
/// by itself, so that no layer depends on the size of the batch.
Value computed_for_one_sample(Call& call, const Derivation& derivation, const Flow& frame) {
  Values operands;
  for (const Value& input : derivation.operands) {
    Value& operand = operands.emplace_back(lined_up(call, input, frame));
    const auto* constant = std::get_if<Constant>(&operand);
    if (constant && may_train(*constant)) operand = beside(call, *constant, unmerged(frame));
  }
  Call again(derivation.elementwise.value(), operands, call.context());
  return apply_rule(again).at(0);
}

}  // namespace

Flow seen_with(Flow x, const std::optional<Merge>& merge) {
  if (x.merge != merge) x.before_reshape = nullptr;
  x.merge = merge;
  return x;
}

Flow with_hidden_batch(Call& call, const Flow& x, const Shape& seen) {
  if (x.batch() != 1) keep_batch(x, x.batch_axis());
  return seen_with(reshaped(call, unmerged(x), with_batch(1, seen), 0), Merge{});
}

std::size_t own_axis(const Flow& x, std::size_t seen_axis) {
  const Axes axes = x.seen_axes().at(seen_axis);
  if (axes.size() > 1) keep_batch(x, x.batch_axis());
  return axes[0];
}

Flow frame_of(Call& call, const Values& operands) {
  std::size_t rank = 0;
  std::vector<Flow> flows;
  for (const Value& operand : operands) {
    rank = std::max(rank, shape_of(operand).size());
    if (const auto* x = std::get_if<Flow>(&operand)) flows.push_back(*x);
  }
  // In a batch of one, an axis of size 1 is the batch only if no operand needs it for itself.
  const auto shows_batch = [&](const Flow& x) {
    const auto has_room = [&](const Value& other) {
      return raised(shape_of(other), rank)[rank - x.rank() + x.batch_axis()] == 1;
    };
    return x.batch() > 1 || (!x.merge && std::ranges::all_of(operands, has_room));
  };
  Flow x = *std::ranges::max_element(flows, {}, [&](const Flow& flow) {
    return std::tuple(shows_batch(flow), !call.is_shared(flow), flow.merge.has_value(),
                      element_count(flow.shape));
  });
  if (!shows_batch(x)) return with_hidden_batch(call, x, raised(x.seen_shape(), rank));
  const std::size_t added = rank - x.seen_axes().size();
  return seen_with(
      reshaped(call, unmerged(x), raised(x.shape, x.rank() + added), x.batch_axis() + added),
      x.merge);
}

Value lined_up(Call& call, const Value& value, const Flow& frame) {
  const Shape shape = lined_up_shape(call, shape_of(value), frame);
  const std::size_t batch_axis = frame.batch_axis();
  if (const auto* constant = std::get_if<Constant>(&value)) {
    if (shape[batch_axis] > 1 && constant->derivation && constant->derivation->elementwise) {
      return computed_for_one_sample(call, *constant->derivation, frame);
    }
    return raised(constant->shape(), shape.size()) == shape ? *constant
                                                            : reshaped(*constant, shape);
  }
  const Flow x = unmerged(std::get<Flow>(value));
  if (shape[batch_axis] != x.batch()) keep_batch(frame, batch_axis);
  if (x.batch() > 1) {
    const auto before = [](const Shape& sizes, std::size_t axis) {
      return element_count({sizes.begin(), sizes.begin() + axis});
    };
    if (x.batch() != frame.batch() ||
        before(x.shape, x.batch_axis()) != before(shape, batch_axis)) {
      keep_batch(frame, batch_axis);
    }
  }
  Flow y = reshaped(call, x, shape, batch_axis);
  if (y.batch() != frame.batch()) {  // It is the same for all samples.
    y.shape[batch_axis] = frame.batch();
    y.before_reshape = nullptr;
  }
  return y;
}

}  // namespace trainer::onnx::importing
