// The operations that only move elements about.

#include "graph/inspection.h"
#include "graph/operations/rearrange.h"
#include "interop/onnx/export/rules.h"

namespace trainer::to_onnx {
namespace {

void write_same(Translation& to, const Node& node) {
  to.define_as(node.outputs[0], node.inputs[0]);
}

/// Only the value's order changes.
void write_transpose(Translation& to, const Node& node) {
  const Axes permutation = as_transposed(to.graph(), node.outputs[0]).value().order;
  const Axes before = to.order_of(node.inputs[0]);
  Axes after;
  for (const std::size_t axis : before) after.push_back(place_of(axis, permutation));
  to.define(node.outputs[0], to.read(node.inputs[0], before), after);
}

void write_reshape(Translation& to, const Node& node) {
  const TensorId x = node.inputs[0];
  if (to.array(x)) return write_same(to, node);
  Axes order = to.order_of(x);
  Axes long_axes = order;
  std::erase_if(long_axes, [&](std::size_t axis) { return to.sizes(x)[axis] == 1; });
  if (!std::ranges::is_sorted(long_axes)) order = plain_order(order.size());

  // In ONNX, 0 keeps a size, and one -1 takes what is left.
  const Sizes given = in_order(to.sizes(x), order);
  Sizes wanted = to.sizes(node.outputs[0]);
  bool has_rest = false;
  for (std::size_t a = 0; a < wanted.size(); ++a) {
    if (wanted[a].is_fixed()) continue;
    if (a < given.size() && wanted[a] == given[a]) {
      wanted[a] = 0;
    } else if (!std::exchange(has_rest, true)) {
      wanted[a] = -1;
    }
  }
  to.define(node.outputs[0], to.add("Reshape", {to.read(x, order), to.list(wanted, node)}));
}

/// Counted from the axis's end, where only that makes it a fixed number.
Size bound(const Size& position, const Size& length) {
  if (position.is_fixed() || !(position - length).is_fixed()) return position;
  return position == length ? Size(INT64_MAX) : position - length;
}

void write_slice(Translation& to, const Node& node) {
  const Sizes& whole = to.sizes(node.inputs[0]);
  const Sizes& part = to.sizes(node.outputs[0]);
  const Axes order = to.order_of(node.inputs[0]);
  Sizes starts;
  Sizes ends;
  Integers axes;
  for (const std::size_t axis : order) {
    if (part[axis] == whole[axis]) continue;
    const Size begin =
        to.traces().size(node, [&](const Node& twin) { return slice_begin_of(twin)[axis]; });
    starts.push_back(bound(begin, whole[axis]));
    ends.push_back(bound(begin + part[axis], whole[axis]));
    axes.push_back(place_of(axis, order));
  }
  const Names inputs{to.read(node.inputs[0], order), to.list(starts, node), to.list(ends, node),
                     to.integers(axes)};
  to.define(node.outputs[0], to.add("Slice", inputs), order);
}

void write_pad(Translation& to, const Node& node) {
  const Axes order = to.order_of(node.inputs[0]);
  Sizes pads(2 * order.size(), 0);
  for (std::size_t a = 0; a < order.size(); ++a) {
    const std::size_t axis = order[a];
    pads[a] = to.traces().size(node, [&](const Node& twin) { return pad_before_of(twin)[axis]; });
    pads[order.size() + a] =
        to.sizes(node.outputs[0])[axis] - to.sizes(node.inputs[0])[axis] - pads[a];
  }
  to.define(node.outputs[0], to.add("Pad", {to.read(node.inputs[0], order), to.list(pads, node)}),
            order);
}

void write_reverse(Translation& to, const Node& node) {
  const Axes order = to.order_of(node.inputs[0]);
  const Names inputs{to.read(node.inputs[0], order), to.integers({-1}), to.integers({-INT64_MAX}),
                     to.integers({place_of(reversed_axis_of(node), order)}), to.integers({-1})};
  to.define(node.outputs[0], to.add("Slice", inputs), order);
}

/// UpSampling puts a new axis after each spatial one, broadcasts along those, and joins the pairs.
bool write_up_sampling(Translation& to, const Node& broadcast) {
  const Node* before = to.graph().producer(broadcast.inputs[0]);
  const Node* after = to.followed_by<ops::Reshape>(broadcast.outputs[0]);
  if (!before || !before->operation.is<ops::Reshape>() || !after) return false;
  const TensorId x = before->inputs[0];
  const Sizes& repeated = to.sizes(broadcast.outputs[0]);
  if (to.rank(x) < 3 || repeated.size() != 2 * to.rank(x) - 2) return false;

  Sizes result = to.sizes(x);
  Sizes single{result[0]};
  Floats scales{1, 1};
  for (std::size_t axis = 1; axis + 1 < result.size(); ++axis) {
    if (!repeated[2 * axis].is_fixed()) return false;
    single.insert(single.end(), {result[axis], 1});
    result[axis] = result[axis] * repeated[2 * axis];
    scales.push_back(static_cast<float>(repeated[2 * axis].value()));
  }
  single.push_back(result.back());
  if (single != to.sizes(broadcast.inputs[0]) || result != to.sizes(after->outputs[0])) {
    return false;
  }
  define_repeated(to, x, scales, after->outputs[0]);
  return true;
}

void write_broadcast(Translation& to, const Node& node) {
  if (write_up_sampling(to, node)) return;
  const Axes order = to.order_for(node);
  const Sizes& given = to.sizes(node.inputs[0]);
  Sizes wanted = to.sizes(node.outputs[0]);
  const std::size_t added = wanted.size() - given.size();
  for (std::size_t a = 0; a < given.size(); ++a) {
    if (given[a] == wanted[added + a]) wanted[added + a] = 1;
  }
  const Names inputs{to.read(node.inputs[0], order), to.list(in_order(wanted, order), node)};
  to.define(node.outputs[0], to.add("Expand", inputs), order);
}

/// As the kernel of a masked LSTM is joined from its variable and some numbers.
SharedArray joined_arrays(const Translation& to, const TensorIds& parts, std::size_t axis) {
  Array whole{to.array(parts[0])->name};
  const std::int64_t rows = group_axes(to.graph().shape(parts[0]), axis, axis).outer;
  for (std::int64_t row = 0; row < rows; ++row) {
    for (const TensorId part : parts) {
      const Floats& values = to.array(part)->values;
      const std::int64_t width = std::ssize(values) / rows;
      whole.values.insert(whole.values.end(), values.begin() + row * width,
                          values.begin() + (row + 1) * width);
    }
  }
  return std::make_shared<Array>(std::move(whole));
}

void write_concatenate(Translation& to, const Node& node) {
  if (node.inputs.size() == 1) return write_same(to, node);
  const std::size_t axis = changed_axis(to, node);
  if (std::ranges::all_of(node.inputs, [&](TensorId part) { return to.array(part) != nullptr; })) {
    return to.define_array(node.outputs[0], joined_arrays(to, node.inputs, axis));
  }
  const Axes order = to.order_for(node);
  Names parts;
  for (const TensorId part : node.inputs) parts.push_back(to.read(part, order));
  to.define(node.outputs[0], to.add("Concat", parts, {{"axis", place_of(axis, order)}}), order);
}

void write_split(Translation& to, const Node& node) {
  const std::size_t count =
      to.traces().setting(node, [](const Node& twin) { return twin.outputs.size(); });
  if (count == 1) return write_same(to, node);
  const Axes order = to.order_of(node.inputs[0]);
  const Names parts = to.add_node("Split", {to.read(node.inputs[0], order)},
                                  {{"axis", place_of(changed_axis(to, node), order)}}, count);
  for (std::size_t i = 0; i < count; ++i) to.define(node.outputs[i], parts[i], order);
}

void write_gather_rows(Translation& to, const Node& node) {
  const std::string indices = to.cast(to.read(node.inputs[1]), onnx::Type::int64);
  to.define(node.outputs[0], to.add("Gather", {to.read(node.inputs[0]), indices}));
}

}  // namespace

std::size_t changed_axis(const Translation& to, const Node& node) {
  const Sizes& input = to.sizes(node.inputs[0]);
  return std::ranges::mismatch(input, to.sizes(node.outputs[0])).in1 - input.begin();
}

Rules rearranging_rules() {
  return {{operation_type<ops::StopGradient>(), write_same},
          {operation_type<ops::Transpose>(), write_transpose},
          {operation_type<ops::Reshape>(), write_reshape},
          {operation_type<ops::Slice>(), write_slice},
          {operation_type<ops::Pad>(), write_pad},
          {operation_type<ops::Reverse>(), write_reverse},
          {operation_type<ops::Broadcast>(), write_broadcast},
          {operation_type<ops::Concatenate>(), write_concatenate},
          {operation_type<ops::Split>(), write_split},
          {operation_type<ops::GatherRows>(), write_gather_rows}};
}

}  // namespace trainer::to_onnx
