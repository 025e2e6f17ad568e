// The operators that move elements, of constants and of flows alike.

#include "interop/onnx/import/limits.h"
#include "interop/onnx/import/rules.h"

namespace trainer::onnx::importing {
namespace {

Values with_shape(Call& call, const Shape& shape, std::optional<std::size_t> batch_axis = {}) {
  if (!call.is_constant(0)) {
    return {
        reshaped(call, call.rows(0), shape, call.rows(0).is_folded ? std::nullopt : batch_axis)};
  }
  call.reserve(shape);
  call.require(element_count(shape) == count_of(call.tensor(0)),
               fmt::format("cannot make {} of {}", to_string(shape), to_string(call.shape(0))));
  return {reshaped(call.constant(0), shape)};
}

Values identity(Call& call) {
  const Provenances& provenances = call.context().provenances;
  if (!call.is_constant(0) || call.constant(0).origin.name != call.node().inputs[0] ||
      !provenances.is_alias(call.node())) {
    return {call.value(0)};
  }
  return {
      Constant{call.constant(0).tensor, provenances.of_initializer(call.site(), call.tensor(0))}};
}

Values reshape(Call& call) {
  const Shape input = call.shape(0);
  Shape shape = call.tensor(1).integers;
  const bool keeps_zero = call.integer("allowzero", 0) != 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 0 && !keeps_zero) shape[axis] = input.at(axis);
  }
  const auto open = std::ranges::find(shape, -1);
  if (open != shape.end()) *open = 1;
  call.require(std::ranges::all_of(shape, [](std::int64_t size) { return size >= 0; }),
               "has a negative size");
  if (open != shape.end()) {
    *open = element_count(input) / std::max<std::int64_t>(element_count(shape), 1);
  }
  return with_shape(call, shape);
}

Values flatten(Call& call) {
  const Shape input = call.shape(0);
  const std::int64_t given = call.integer("axis", 1);
  const auto middle =
      given == std::ssize(input) ? input.end() : input.begin() + call.axis(given, input.size());
  return with_shape(call,
                    {element_count({input.begin(), middle}), element_count({middle, input.end()})});
}

Values without_axes(Call& call, const Axes& axes) {
  const Shape input = call.shape(0);
  Shape shape;
  std::optional<std::size_t> batch_axis;
  for (std::size_t axis = 0; axis < input.size(); ++axis) {
    if (std::ranges::count(axes, axis) > 0) continue;
    if (!call.is_constant(0) && axis == call.rows(0).batch_axis()) batch_axis = shape.size();
    shape.push_back(input[axis]);
  }
  return with_shape(call, shape, batch_axis);
}

Values squeeze(Call& call) {
  const Shape input = call.shape(0);
  const Integers given = call.integers("axes", 1).value_or(Integers{});
  if (!given.empty()) return without_axes(call, call.axes(given, input.size()));
  Axes ones = axes_between(0, input.size());
  std::erase_if(ones, [&](std::size_t axis) { return input[axis] != 1; });
  return without_axes(call, ones);
}

Values unsqueeze(Call& call) {
  Shape shape = call.shape(0);
  const Integers given = call.integers("axes", 1).value_or(Integers{});
  Axes axes = call.axes(given, shape.size() + given.size());
  std::ranges::sort(axes);
  std::size_t batch_axis = call.is_constant(0) ? 0 : call.rows(0).batch_axis();
  for (const std::size_t axis : axes) {
    shape.insert(shape.begin() + axis, 1);
    if (axis <= batch_axis) ++batch_axis;
  }
  return with_shape(call, shape, batch_axis);
}

Values transpose(Call& call) {
  const std::size_t rank = call.shape(0).size();
  Axes order = axes_between(0, rank);
  std::ranges::reverse(order);
  if (const auto* given = call.find<Integers>("perm")) order = call.axes(*given, rank);
  call.require(order.size() == rank, "does not name each axis once");
  if (!call.is_constant(0)) return {transposed(call.flow(0), order)};
  call.reserve(call.shape(0));
  return {call.folded(transposed(call.tensor(0), order))};
}

/// start:end:step along one axis.
Value sliced(Call& call, const Value& value, std::size_t axis, std::int64_t start, std::int64_t end,
             std::int64_t step) {
  const auto* constant = std::get_if<Constant>(&value);
  Shape shape = constant ? constant->tensor->shape : std::get<Flow>(value).shape;
  const std::int64_t size = shape.at(axis);
  call.require(step != 0, "has a step of 0");
  step = std::clamp(step, -kMaxElements, kMaxElements);
  const std::int64_t back = step < 0 ? 1 : 0;
  const auto place = [&](std::int64_t bound, std::int64_t least) {
    return std::min(std::max(bound < 0 ? bound + size : bound, least), size - back);
  };
  const std::int64_t first = place(start, 0);
  const std::int64_t last = place(end, -back);
  shape[axis] = std::max<std::int64_t>((last - first + step + (step < 0 ? 1 : -1)) / step, 0);
  // A bound beyond this size may lie within another.
  const auto is_open = [&](std::int64_t bound) {
    return !call.context().has_free_sizes || constant ||
           axis == std::get<Flow>(value).batch_axis() || bound == 0 || bound == size ||
           bound == -size || bound <= -kMaxElements || bound >= kMaxElements;
  };
  if (step == 1 && shape[axis] == size && is_open(start) && is_open(end)) return value;
  if (step < 0 && start < -size) start = 0;  // NumPy would take nothing.
  if (constant) {
    call.reserve(shape);
    Integers indices(shape[axis]);
    for (std::int64_t i = 0; i < shape[axis]; ++i) indices[i] = first + i * step;
    return call.folded(picked_along(*constant->tensor, axis, indices));
  }
  const Flow x = arranged(call, std::get<Flow>(value));
  keep_batch(x, axis);
  // As they were written, the bounds suit any size.
  const auto bound = [](std::int64_t given) {
    return given <= -kMaxElements || given >= kMaxElements ? "" : std::to_string(given);
  };
  const std::string range =
      bound(start) + ":" + bound(end) + (step == 1 ? "" : fmt::format(":{}", step));
  return computed(call, subscript(x.place_of(axis), range), {x}, shape);
}

Value whole(Call& call) { return call.is_constant(0) ? Value(call.constant(0)) : call.flow(0); }

Values slice(Call& call) {
  const Integers starts = call.integers("starts", 1).value_or(Integers{});
  const Integers ends = call.integers("ends", 2).value_or(Integers{});
  const auto axes = call.integers("axes", 3);
  const auto steps = call.integers("steps", 4);
  Value result = whole(call);
  for (std::int64_t i = 0; i < std::ssize(starts); ++i) {
    result = sliced(call, result, call.axis(axes ? axes->at(i) : i, call.shape(0).size()),
                    starts[i], ends.at(i), steps ? steps->at(i) : 1);
  }
  return {result};
}

Values cut_up(Call& call, std::size_t axis, const Integers& lengths) {
  Values results;
  std::int64_t start = 0;
  for (const std::int64_t length : lengths) {
    call.require(length >= 0 && length <= call.shape(0)[axis], "has a part of an impossible size");
    results.push_back(sliced(call, whole(call), axis, start, start + length, 1));
    start += length;
  }
  return results;
}

Values split(Call& call) {
  const std::size_t axis = call.axis(call.integer("axis", 0), call.shape(0).size());
  const std::int64_t size = call.shape(0)[axis];
  const std::int64_t parts = std::ssize(call.node().outputs);
  call.require(parts > 0 && call.integer("num_outputs", parts) == parts, "miscounts its outputs");
  return cut_up(call, axis,
                call.integers("split", 1).value_or(Integers(parts, (size + parts - 1) / parts)));
}

/// Gives the sequence's elements.
Values split_to_sequence(Call& call) {
  const std::size_t axis = call.axis(call.integer("axis", 0), call.shape(0).size());
  if (call.integer("keepdims", 1) == 0 && !call.has(1)) Call::refuse("drops the axis that it cuts");
  Integers lengths = call.integers("split", 1).value_or(Integers{1});
  if (!call.has(1) || call.shape(1).empty()) {
    const std::int64_t length = lengths.at(0);
    call.require(length > 0, "has a part of an impossible size");
    const std::int64_t parts = (call.shape(0)[axis] - 1) / length + 1;
    if (parts > static_cast<std::int64_t>(kMaxNodes)) {
      Call::refuse("cuts its input into too many parts");
    }
    lengths.assign(parts, length);
  }
  return cut_up(call, axis, lengths);
}

Values embedding(Call& call) {
  const Constant& table = call.constant(0);
  Flow x = arranged(call, call.flow(1));
  if (call.integer("axis", 0) != 0 || table.tensor->shape.size() != 2) {
    Call::refuse("takes indices from the data, for something other than the rows of a matrix");
  }
  const Shape& sizes = table.tensor->shape;
  // An index may count from the end. The loader checks those that an input gives directly.
  if (call.context().layers.at(x.layer).type != "Input") {
    x = computed(call, fmt::format("x + (x < 0) * {}", sizes[0]), {x}, x.shape, "index");
  }
  const std::string layer =
      call.add_weighted("Embedding", {{"input_dim", sizes[0]}, {"output_dim", sizes[1]}}, {x.layer},
                        {{"embeddings", weight_of(table, {0, 1})}}, table.origin.name);
  Shape shape = x.shape;
  Axes order = x.order;
  order.push_back(shape.size());
  shape.push_back(sizes[1]);
  return {flow_of(layer, shape, order)};
}

Values gather(Call& call) {
  if (call.is_constant(0) && !call.is_constant(1)) return embedding(call);
  const Tensor& indices = call.tensor(1);
  call.require(!is_floating(indices.type), "has indices that are not integers");
  Shape shape = call.shape(0);
  const std::size_t axis = call.axis(call.integer("axis", 0), shape.size());
  const std::int64_t size = shape[axis];
  Shape flat = shape;
  flat[axis] = count_of(indices);
  shape.insert(shape.erase(shape.begin() + axis), indices.shape.begin(), indices.shape.end());
  if (call.is_constant(0)) {
    call.reserve(shape);
    Tensor result = picked_along(call.tensor(0), axis, indices.integers);
    result.shape = shape;
    Constant rows = call.folded(std::move(result));
    const std::set<std::int64_t> distinct(indices.integers.begin(), indices.integers.end());
    rows.origin.is_entangled |= distinct.size() < indices.integers.size();
    return {rows};
  }
  if (size == 1 && indices.shape.empty()) return without_axes(call, {axis});
  const Flow x = arranged(call, call.flow(0));
  keep_batch(x, axis);
  Names parts;
  for (const std::int64_t index : indices.integers) {
    call.require(index >= -size && index < size, "has an index past the end");
    parts.push_back(subscript(x.place_of(axis), std::to_string(index)));
  }
  const bool is_one = parts.size() == 1;
  Flow y = computed(
      call, is_one ? parts[0] : fmt::format("stack([{}], axis={})", join(parts), x.place_of(axis)),
      {x}, flat);
  if (is_one) y.stored.erase(y.stored.begin() + x.place_of(axis) - 1);
  const std::size_t moved = x.batch_axis() + shape.size() - flat.size();
  return {reshaped(call, y, shape, x.batch_axis() < axis ? x.batch_axis() : moved)};
}

Values concat(Call& call) {
  const std::size_t axis = call.axis(call.integer("axis", 1), call.shape(0).size());
  Shape shape = call.shape(0);
  shape[axis] = 0;
  std::vector<const Tensor*> constants;
  for (std::size_t i = 0; i < call.input_count(); ++i) {
    Shape others = call.shape(i);
    const std::int64_t length = std::exchange(others.at(axis), shape[axis]);
    call.require(others == shape, fmt::format("cannot join {} and {}", to_string(call.shape(0)),
                                              to_string(call.shape(i))));
    shape[axis] += length;
    if (call.is_constant(i)) constants.push_back(&call.tensor(i));
  }
  if (call.input_count() == 1) return {call.value(0)};
  if (constants.size() == call.input_count()) {
    call.reserve(shape);
    return {call.folded(joined(constants, axis))};
  }
  std::size_t data = 0;
  while (call.is_constant(data)) ++data;
  const Flow& first = call.flow(data);
  keep_batch(first, axis);
  Names layers;
  for (std::size_t i = 0; i < call.input_count(); ++i) {
    if (!call.is_constant(i)) {
      layers.push_back(arranged(call, call.flow(i), first.order).layer);
    } else if (call.shape(i)[axis] > 0) {
      FormulaInputs part(call, first, reading_beside(call, first));
      layers.push_back(part.only(call.constant(i)).layer);
    }
  }
  if (layers.size() == 1) return {first};
  return {flow_of(call.add("Concatenate", {{"axis", first.place_of(axis)}}, layers), shape,
                  first.order)};
}

/// Each axis of x, as a whole, `times` in a row.
Values repeated(Call& call, const Shape& input, const Shape& times) {
  call.require(times.size() == input.size(), "does not name each axis once");
  call.reserve(times);
  Shape shape = input;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) shape[axis] *= times[axis];
  if (call.is_constant(0)) {
    if (element_count(shape) == element_count(input)) return with_shape(call, shape);
    call.reserve(shape);
    bool is_broadcast = true;
    Offsets offsets = offsets_of(input);
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      is_broadcast &= input[axis] == 1 || times[axis] == 1;
      offsets[axis].resize(shape[axis]);
      for (std::int64_t i = input[axis]; i < shape[axis]; ++i) {
        offsets[axis][i] = offsets[axis][i - input[axis]];
      }
    }
    const Constant result = call.folded(picked(call.tensor(0), offsets));
    return {is_broadcast ? derived(result, "{}", {call.constant(0)}) : result};
  }
  const Flow& given = call.flow(0);
  Flow x = reshaped(call, given, input, given.batch_axis() + input.size() - given.rank());
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (times[axis] == 1) continue;
    keep_batch(x, axis);
    x = arranged(call, x);
    x.shape[axis] = shape[axis];
    x = flow_of(call.add("Concatenate", {{"axis", x.place_of(axis)}}, Names(times[axis], x.layer)),
                x.shape, x.order);
  }
  return {x};
}

Values tile(Call& call) { return repeated(call, call.shape(0), call.tensor(1).integers); }

Values expand(Call& call) {
  Shape times = common_shape(call.shape(0), call.tensor(1).integers);
  const Shape input = raised(call.shape(0), times.size());
  for (std::size_t axis = 0; axis < times.size(); ++axis) {
    if (input[axis] != 1) times[axis] = 1;
  }
  return repeated(call, input, times);
}

Values depth_to_space(Call& call) {
  const Flow x = with_batch_at(call.flow(0), 0);
  const std::int64_t block = call.integer("blocksize", 0);
  call.require(x.rank() == 4 && block > 0 && block <= x.shape[1], "has no blocks that fit");
  const Shape& in = x.shape;
  const std::int64_t depth = in[1] / (block * block);
  const bool depth_is_last = call.choice("mode", {"DCR", "CRD"}) == "DCR";
  const Flow blocks = reshaped(call, x,
                               depth_is_last ? Shape{in[0], block, block, depth, in[2], in[3]}
                                             : Shape{in[0], depth, block, block, in[2], in[3]},
                               0);
  const Axes order = depth_is_last ? Axes{0, 3, 4, 1, 5, 2} : Axes{0, 1, 4, 2, 5, 3};
  return {
      reshaped(call, transposed(blocks, order), {in[0], depth, in[2] * block, in[3] * block}, 0)};
}

}  // namespace

Rules rearranging_rules() {
  return {{"Concat", concat},       {"DepthToSpace", depth_to_space},
          {"Expand", expand},       {"Flatten", flatten},
          {"Gather", gather},       {"Identity", identity},
          {"Reshape", reshape},     {"Slice", slice},
          {"Split", split},         {"Squeeze", squeeze},
          {"Tile", tile},           {"Transpose", transpose},
          {"Unsqueeze", unsqueeze}, {"SplitToSequence", split_to_sequence}};
}

}  // namespace trainer::onnx::importing
