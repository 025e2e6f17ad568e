// The operators that pick elements by their indices.

#include <numeric>

#include "interop/onnx/import/rules.h"

namespace trainer::onnx::importing {
namespace {

Shape part_of(const Shape& shape, std::size_t first, std::size_t end = SIZE_MAX) {
  return {shape.begin() + first, shape.begin() + std::min(end, shape.size())};
}

Shape in_a_row(std::initializer_list<Shape> parts) {
  Shape shape;
  for (const Shape& part : parts) shape.insert(shape.end(), part.begin(), part.end());
  return shape;
}

/// Counted from the start.
Tensor checked_indices(Call& call, std::int64_t size) {
  Tensor indices = call.tensor(1);
  for (std::int64_t& index : indices.integers) {
    call.require(index >= -size && index < size, "has an index past the end");
    if (index < 0) index += size;
  }
  return indices;
}

/// The indices have x's axes, its batch and its order.
Flow taken(Call& call, const Flow& x, const Flow& indices, std::size_t axis) {
  keep_batch(x, axis);
  Shape others = x.shape;
  others[axis] = 1;
  return computed(call, fmt::format("take_along_axis(x1, x2, axis={})", x.place_of(axis)),
                  {arranged(call, x), arranged(call, indices, x.order)},
                  common_shape(others, indices.shape));
}

/// The axis gets one element for each of the indices.
Flow picked_from(Call& call, const Flow& x, std::size_t axis, const Integers& indices) {
  keep_batch(x, axis);
  call.require(!indices.empty(), "has no indices");
  Shape shape = x.shape;
  shape[axis] = std::ssize(indices);
  const std::int64_t step = indices.size() > 1 ? indices[1] - indices[0] : 1;
  const auto leaps = [&](std::int64_t one, std::int64_t next) { return next - one != step; };
  if (step > 0 && std::ranges::adjacent_find(indices, leaps) == indices.end()) {
    const std::string range = fmt::format(
        "{}:{}{}", indices[0], indices.back() == -1 ? "" : std::to_string(indices.back() + 1),
        step == 1 ? "" : fmt::format(":{}", step));
    return computed(call, subscript(x.place_of(axis), range), {arranged(call, x)}, shape);
  }
  Tensor list = integer_list(indices);
  list.shape.resize(x.rank() - axis, 1);
  return taken(call, x, beside(call, fixed(list), unmerged(x)), axis);
}

/// For indices along an axis that holds the batch, of which each sample must have the same.
Flow picked_from_each_sample(Call& call, const Flow& x, std::size_t axis, const Tensor& indices) {
  const Axes merged = x.seen_axes()[axis];
  const std::int64_t batch = x.batch();
  const std::int64_t inner = merged.back() == x.batch_axis() ? 1 : x.shape[merged.back()];
  Tensor within = indices;
  for (std::int64_t& index : within.integers) {
    index = index / (inner * batch) * inner + index % inner;
  }
  const auto runs_over_samples = [&](std::size_t a) {
    const std::int64_t stride = element_count(part_of(indices.shape, a + 1));
    for (std::int64_t i = 0; i < count_of(indices); ++i) {
      const std::int64_t sample = i / stride % batch;
      if (indices.integers[i] / inner % batch != sample ||
          within.integers[i] != within.integers[i - sample * stride]) {
        return false;
      }
    }
    return true;
  };
  std::size_t a = 0;
  while (a < indices.shape.size() && (indices.shape[a] != batch || !runs_over_samples(a))) ++a;
  if (a == indices.shape.size()) keep_batch(x, x.batch_axis());

  Axes batch_first = axes_between(0, x.rank());
  std::rotate(batch_first.begin(), batch_first.begin() + x.batch_axis(),
              batch_first.begin() + x.batch_axis() + 1);
  const Shape seen = x.seen_shape(), before = part_of(seen, 0, axis),
              after = part_of(seen, axis + 1);
  const Flow rows = reshaped(call, transposed(unmerged(x), batch_first),
                             in_a_row({{batch}, before, {seen[axis] / batch}, after}), 0);
  const Flow y = reshaped(
      call, picked_from(call, rows, axis + 1, picked_along(within, a, {0}).integers),
      in_a_row(
          {{batch}, before, part_of(indices.shape, 0, a), part_of(indices.shape, a + 1), after}),
      0);
  Axes back = axes_between(0, y.rank());
  std::rotate(back.begin(), back.begin() + 1, back.begin() + 1 + axis + a);
  return transposed(y, back);
}

Flow embedding(Call& call) {
  Flow x = arranged(call, call.any_flow(1));
  const Shape sizes = call.shape(0);
  // An index may count from the end. The loader checks those that an input gives directly.
  if (call.context().layers.at(x.layer).type != "Input") {
    x = computed(call, fmt::format("x + (x < 0) * {}", sizes[0]), {x}, x.shape, "index");
  }
  const std::string layer =
      call.add_weighted("Embedding", {{"input_dim", sizes[0]}, {"output_dim", sizes[1]}}, {x.layer},
                        {{"embeddings", weight_of(call, call.value(0), {0, 1})}},
                        call.is_constant(0) ? call.constant(0).origin.name : "");
  Axes order = x.order;
  order.push_back(x.rank());
  return seen_with(flow_of(layer, in_a_row({x.shape, {sizes[1]}}), order), x.merge);
}

/// Each sample has indices of its own, into its own values or into shared ones.
Value gather_by_data(Call& call, std::size_t axis) {
  const Shape table = call.shape(0), indices = call.shape(1);
  const bool is_shared = call.is_constant(0) || call.is_shared(call.any_flow(0));
  if (is_shared && axis == 0 && table.size() == 2) return embedding(call);
  const Shape before = part_of(table, 0, axis), after = part_of(table, axis + 1);
  Flow x = call.any_flow(0);
  if (x.batch() == 1) x = with_hidden_batch(call, x);
  const Value rows = x;
  const Flow places = call.any_flow(1);
  if (places.batch() > 1) {
    if (!is_shared || places.merge || places.batch_axis() != 0) {
      keep_batch(places, places.batch_axis());
    }
    // The batch of the indices meets an axis of size 1.
    const Value y = applied(call, "GatherElements",
                            {reshaped(call, rows, in_a_row({before, {1, table[axis]}, after})),
                             reshaped(call, places,
                                      in_a_row({Shape(axis, 1),
                                                {indices[0], element_count(indices) / indices[0]},
                                                Shape(after.size(), 1)}),
                                      axis)},
                            {{"axis", static_cast<std::int64_t>(axis + 1)}, {"broadcasts", 1}});
    return reshaped(call, y, in_a_row({before, indices, after}));
  }
  const Flow list = with_hidden_batch(
      call, places, in_a_row({Shape(axis, 1), {element_count(indices)}, Shape(after.size(), 1)}));
  const Value y = applied(call, "GatherElements", {rows, list},
                          {{"axis", static_cast<std::int64_t>(axis)}, {"broadcasts", 1}});
  return reshaped(call, y, in_a_row({before, indices, after}));
}

Values gather(Call& call) {
  const Shape table = call.shape(0);
  const std::size_t axis = call.axis(call.integer("axis", 0), table.size());
  call.require(!is_floating(call.type(1)), "has indices that are not integers");
  if (!call.is_constant(1)) return {gather_by_data(call, axis)};
  const Tensor indices = checked_indices(call, table[axis]);
  const Shape shape = in_a_row({part_of(table, 0, axis), indices.shape, part_of(table, axis + 1)});
  if (call.is_constant(0)) {
    call.reserve(shape);
    Tensor result = picked_along(call.tensor(0), axis, indices.integers);
    result.shape = shape;
    Constant rows = call.folded(std::move(result));
    if (!may_train(rows)) return {rows};
    const std::set<std::int64_t> distinct(indices.integers.begin(), indices.integers.end());
    rows.origin.is_entangled |= distinct.size() < indices.integers.size();
    return {derived(rows, call.node(), {call.value(0), fixed(compacted(indices))})};
  }
  if (table[axis] == 1 && indices.shape.empty()) {
    return {applied(call, "Squeeze",
                    {call.value(0), fixed(integer_list({static_cast<std::int64_t>(axis)}))})};
  }
  Flow x = call.any_flow(0);
  if (has_batch(x, axis) && x.batch() > 1) return {picked_from_each_sample(call, x, axis, indices)};
  const bool was_hidden = x.hides_batch();
  if (has_batch(x, axis)) x = with_hidden_batch(call, x);
  // One index stays as it was written, which suits any size.
  const Flow y = picked_from(call, x, own_axis(x, axis),
                             count_of(indices) == 1 ? call.tensor(1).integers : indices.integers);
  if (was_hidden) return {with_hidden_batch(call, y, shape)};
  const std::size_t moved = x.batch_axis() + shape.size() - table.size();
  return {reshaped(
      call, y, shape,
      x.merge ? std::nullopt : std::optional(x.batch_axis() < axis ? x.batch_axis() : moved))};
}

Tensor picked_elements(const Tensor& table, const Tensor& indices, std::size_t axis) {
  Offsets offsets = offsets_of(table.shape);
  const Integers along = offsets[axis];
  for (std::size_t a = 0; a < offsets.size(); ++a) {
    offsets[a].resize(table.shape[a] == 1 ? 1 : std::min(table.shape[a], indices.shape[a]));
    offsets[a].resize(indices.shape[a]);
  }
  std::ranges::fill(offsets[axis], 0);
  Tensor places = integer_list(Integers(count_of(table)));
  std::iota(places.integers.begin(), places.integers.end(), 0);
  places = picked(places, offsets);
  for (std::int64_t i = 0; i < count_of(places); ++i) {
    places.integers[i] += along[indices.integers[i]];
  }
  Tensor flat = table;
  flat.shape = {count_of(table)};
  flat = picked_along(flat, 0, places.integers);
  flat.shape = indices.shape;
  return flat;
}

Values gather_elements(Call& call) {
  const Shape table = call.shape(0), indices = call.shape(1);
  const std::size_t axis = call.axis(call.integer("axis", 0), table.size());
  call.require(table.size() == indices.size() && !is_floating(call.type(1)),
               "has indices that do not fit its data");
  // Only the other rules here ask for that. In ONNX, fewer indices take less of the data.
  const bool broadcasts = call.integer("broadcasts", 0) != 0;
  Values operands = call.values();
  for (std::int64_t a = 0; a < std::ssize(table) && !broadcasts; ++a) {
    if (a == static_cast<std::int64_t>(axis) || table[a] == indices[a]) continue;
    call.require(indices[a] < table[a], "has indices that do not fit its data");
    operands[0] = applied(call, "Slice",
                          {operands[0], fixed(integer_list({0})), fixed(integer_list({indices[a]})),
                           fixed(integer_list({a}))});
  }
  if (call.is_constant(1)) operands[1] = fixed(checked_indices(call, table[axis]));
  if (call.is_constant(0) && call.is_constant(1) && !broadcasts) {
    call.reserve(indices);
    return {call.folded(
        picked_elements(call.tensor(0), *std::get<Constant>(operands[1]).tensor, axis))};
  }
  if (call.is_constant(0) && call.is_constant(1)) operands[0] = call.any_flow(0);
  const Flow frame = frame_of(call, operands);
  std::vector<Flow> flows;
  for (const Value& operand : operands) {
    const Value lined = lined_up(call, operand, frame);
    const auto* constant = std::get_if<Constant>(&lined);
    flows.push_back(constant ? beside(call, *constant, unmerged(frame)) : std::get<Flow>(lined));
  }
  return {seen_with(taken(call, flows[0], flows[1], own_axis(frame, axis)), frame.merge)};
}

/// Each list of indices, into axes of these sizes, as one index into all of them.
Value linear_indices(Call& call, const Value& lists, const Shape& sizes) {
  Value total = fixed_integer(0);
  for (std::int64_t a = 0; a < std::ssize(sizes); ++a) {
    const Value size = fixed_integer(sizes[a]);
    const Value given = applied(call, "Gather", {lists, fixed_integer(a)}, {{"axis", -1}});
    const Value index = applied(call, "Where",
                                {applied(call, "Less", {given, fixed_integer(0)}),
                                 applied(call, "Add", {given, size}), given});
    total = a == 0 ? index : applied(call, "Add", {applied(call, "Mul", {total, size}), index});
  }
  return total;
}

Values gather_nd(Call& call) {
  const Shape table = call.shape(0), lists = call.shape(1);
  const std::int64_t paired = call.integer("batch_dims", 0);
  call.require(paired >= 0 && paired < std::ssize(lists) && lists.back() > 0 &&
                   paired + lists.back() <= std::ssize(table) &&
                   part_of(table, 0, paired) == part_of(lists, 0, paired),
               "has indices that do not fit its data");
  const Shape before = part_of(table, 0, paired), after = part_of(table, paired + lists.back());
  const Shape indexed = part_of(table, paired, paired + lists.back());
  const Value rows =
      reshaped(call, call.value(0), in_a_row({before, {element_count(indexed)}, after}));
  const Value indices = linear_indices(call, call.value(1), indexed);
  if (paired == 0) return {applied(call, "Gather", {rows, indices})};
  const Shape picks = part_of(lists, paired, lists.size() - 1);
  const Value list =
      reshaped(call, indices, in_a_row({before, {element_count(picks)}, Shape(after.size(), 1)}));
  const Value y =
      applied(call, "GatherElements", {rows, list}, {{"axis", paired}, {"broadcasts", 1}});
  return {reshaped(call, y, in_a_row({before, picks, after}))};
}

/// Each row is taken from its last writer, or else from the data.
Values scatter_nd(Call& call) {
  call.choice("reduction", {"none"});
  const Shape table = call.shape(0), lists = call.tensor(1).shape;
  call.require(!lists.empty() && lists.back() > 0 && lists.back() <= std::ssize(table),
               "has indices that do not fit its data");
  const Shape indexed = part_of(table, 0, lists.back()), after = part_of(table, lists.back());
  const Integers written =
      std::get<Constant>(linear_indices(call, call.value(1), indexed)).tensor->integers;
  if (written.empty()) return {call.values()[0]};
  Tensor sources = integer_list(Integers(element_count(indexed)));
  Tensor is_written = converted(sources, Type::boolean);
  for (std::int64_t i = 0; i < std::ssize(written); ++i) {
    sources.integers.at(written[i]) = i;
    is_written.integers[written[i]] = 1;
  }
  sources.shape = indexed;
  is_written.shape = in_a_row({indexed, Shape(after.size(), 1)});
  const Value updates = reshaped(call, call.value(2), in_a_row({{std::ssize(written)}, after}));
  // A row that keeps its value still takes an update, which must be one of its own sample's.
  if (const auto* x = std::get_if<Flow>(&updates); x && has_batch(*x, 0) && x->batch() > 1) {
    const std::int64_t rows = count_of(sources) / x->batch(),
                       each = std::ssize(written) / x->batch();
    for (std::int64_t i = 0; i < count_of(sources); ++i) {
      if (is_written.integers[i] == 0) {
        sources.integers[i] = i / std::max<std::int64_t>(rows, 1) * each;
      }
    }
  }
  return {applied(
      call, "Where",
      {fixed(is_written), applied(call, "Gather", {updates, fixed(sources)}), call.value(0)})};
}

Values triangle(Call& call) {
  const Shape shape = call.shape(0);
  call.require(shape.size() >= 2, "gets no matrices");
  const std::int64_t shift = call.has(1) ? call.tensor(1).integers.at(0) : 0;
  const bool is_upper = call.integer("upper", 1) != 0;
  Tensor keeps{.type = Type::boolean, .shape = part_of(shape, shape.size() - 2)};
  call.reserve(keeps.shape);
  for (std::int64_t i = 0; i < count_of(keeps); ++i) {
    const std::int64_t diagonal = i % shape.back() - i / shape.back();
    keeps.integers.push_back((is_upper ? diagonal >= shift : diagonal <= shift) ? 1 : 0);
  }
  return {applied(call, "Where", {fixed(std::move(keeps)), call.value(0), fixed_number(0)})};
}

}  // namespace

Rules indexing_rules() {
  return {{"Gather", gather},
          {"GatherElements", gather_elements},
          {"GatherND", gather_nd},
          {"ScatterND", scatter_nd},
          {"Trilu", triangle}};
}

}  // namespace trainer::onnx::importing
