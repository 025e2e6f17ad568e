// The operators that move elements, of constants and of flows alike.

#include "interop/onnx/import/limits.h"
#include "interop/onnx/import/rules.h"

namespace trainer::onnx::importing {
namespace {

/// `only_ones` says that axes of size 1 come or go, and `batch_axis` is then where the batch goes.
Values with_shape(Call& call, const Shape& shape, bool only_ones = false,
                  std::optional<std::size_t> batch_axis = {}) {
  if (!call.is_constant(0)) {
    const Flow& x = call.any_flow(0);
    if (x.hides_batch() && only_ones) return {with_hidden_batch(call, x, shape)};
    return {reshaped(call, x, shape, x.merge ? std::nullopt : batch_axis)};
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
  return {file_array(call.site(), call.constant(0).tensor,
                     provenances.of_initializer(call.site(), call.tensor(0)))};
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
    if (!call.is_constant(0) && axis == call.any_flow(0).batch_axis()) batch_axis = shape.size();
    shape.push_back(input[axis]);
  }
  return with_shape(call, shape, true, batch_axis);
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
  std::size_t batch_axis = call.is_constant(0) ? 0 : call.any_flow(0).batch_axis();
  for (const std::size_t axis : axes) {
    shape.insert(shape.begin() + axis, 1);
    if (axis <= batch_axis) ++batch_axis;
  }
  return with_shape(call, shape, true, batch_axis);
}

Values transpose(Call& call) {
  const std::size_t rank = call.shape(0).size();
  Axes order = axes_between(0, rank);
  std::ranges::reverse(order);
  if (const auto* given = call.find<Integers>("perm")) order = call.axes(*given, rank);
  call.require(order.size() == rank, "does not name each axis once");
  if (!call.is_constant(0)) return {transposed(call.any_flow(0), order)};
  call.reserve(call.shape(0));
  return {transposed(call.constant(0), order)};
}

/// start:end:step along one axis.
Value sliced(Call& call, const Value& value, std::size_t axis, std::int64_t start, std::int64_t end,
             std::int64_t step) {
  const auto* constant = std::get_if<Constant>(&value);
  Shape shape = shape_of(value);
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
    return !call.context().has_free_sizes || constant || has_batch(std::get<Flow>(value), axis) ||
           bound == 0 || bound == size || bound == -size || bound <= -kMaxElements ||
           bound >= kMaxElements;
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
  const std::size_t own = own_axis(x, axis);
  keep_batch(x, own);
  Shape result = x.shape;
  result[own] = shape[axis];
  // As they were written, the bounds suit any size.
  const auto bound = [](std::int64_t given) {
    return given <= -kMaxElements || given >= kMaxElements ? "" : std::to_string(given);
  };
  const std::string range =
      bound(start) + ":" + bound(end) + (step == 1 ? "" : fmt::format(":{}", step));
  return computed(call, subscript(x.place_of(own), range), {x}, result);
}

Value whole(Call& call) { return call.is_constant(0) ? Value(call.constant(0)) : call.value(0); }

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
  Values parts = call.values();
  std::erase_if(parts, [&](const Value& part) { return shape_of(part)[axis] == 0; });
  if (parts.size() == 1) return parts;
  for (const Value& part : parts) {
    const auto* x = std::get_if<Flow>(&part);
    if (x && has_batch(*x, axis)) keep_batch(*x, x->batch_axis());
  }
  const Flow frame = frame_of(call, parts);
  const Flow x = unmerged(frame);
  const std::size_t own = own_axis(frame, axis);
  Names layers;
  for (const Value& part : parts) {
    const Value lined = lined_up(call, part, frame);
    const auto* constant = std::get_if<Constant>(&lined);
    layers.push_back(constant ? beside(call, *constant, x).layer
                              : arranged(call, std::get<Flow>(lined), x.order).layer);
  }
  Shape result = x.shape;
  result[own] = shape[axis];
  const std::string layer = call.add("Concatenate", {{"axis", x.place_of(own)}}, layers);
  return {seen_with(flow_of(layer, result, x.order), frame.merge)};
}

/// Whether only axes of size 1 are repeated.
bool stretches(const Shape& input, const Shape& times) {
  return std::ranges::equal(input, times,
                            [](auto size, auto count) { return size == 1 || count == 1; });
}

/// What is the same for all samples, repeated along an axis as often as there are samples.
Flow for_each_sample(Call& call, const Flow& x, std::size_t axis, std::int64_t batch) {
  Shape shape = x.seen_shape();
  const bool merges = shape[axis] > 1;
  if (merges) shape.insert(shape.begin() + axis, 1);
  Flow y = reshaped(call, x, shape, axis);
  y.shape[axis] = batch;
  y.before_reshape = nullptr;
  return merges ? seen_with(y, Merge{0, 1}) : y;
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
    if (stretches(input, times)) {
      return {stretched(call.constant(0), shape)};
    }
    Offsets offsets = offsets_of(input);
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      offsets[axis].resize(shape[axis]);
      for (std::int64_t i = input[axis]; i < shape[axis]; ++i) {
        offsets[axis][i] = offsets[axis][i - input[axis]];
      }
    }
    return {call.folded(picked(call.tensor(0), offsets))};
  }
  Flow x = frame_of(call, {call.value(0), fixed({.shape = Shape(input.size(), 1), .floats = {0}})});
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (times[axis] == 1) continue;
    if (x.batch() == 1 && has_batch(x, axis)) x = with_hidden_batch(call, x);
    if (call.is_shared(x) && x.hides_batch() && times[axis] == call.context().batch) {
      x = for_each_sample(call, x, axis, times[axis]);
      continue;
    }
    const std::size_t own = own_axis(x, axis);
    keep_batch(x, own);
    Shape result = x.shape;
    result[own] = shape[axis];
    if (input[axis] == 1) {
      x = stretched(call, x, result);
      continue;
    }
    const Names copies(times[axis], arranged(call, x).layer);
    x = seen_with(
        flow_of(call.add("Concatenate", {{"axis", x.place_of(own)}}, copies), result, x.order),
        x.merge);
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
  return {{"Concat", concat},
          {"DepthToSpace", depth_to_space},
          {"Expand", expand},
          {"Flatten", flatten},
          {"Identity", identity},
          {"Reshape", reshape},
          {"Slice", slice},
          {"Split", split},
          {"Squeeze", squeeze},
          {"Tile", tile},
          {"Transpose", transpose},
          {"Unsqueeze", unsqueeze},
          {"SplitToSequence", split_to_sequence}};
}

}  // namespace trainer::onnx::importing
