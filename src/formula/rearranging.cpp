#include "formula/rearranging.h"

#include <fmt/format.h>

#include <algorithm>

#include "graph/operations/rearrange.h"
#include "graph/operations/shape.h"

namespace trainer {
namespace {

Value flipped(const Calculator& calculator, const Value& x, std::size_t axis) {
  Calculator::keep_batch_axis(x, axis, "reverse");
  return calculator.map(x, [&](TensorId in) { return reverse(calculator.graph(), in, axis); });
}

Value with_new_axis(const Calculator& calculator, const Value& x, std::size_t axis) {
  Calculator::keep_batch_axis(x, axis, "move");
  Shape shape = x.shape;
  shape.insert(shape.begin() + static_cast<std::ptrdiff_t>(axis), 1);
  return calculator.reshape(x, shape);
}

/// Python's start:stop:step along one axis.
Value sliced(const Calculator& calculator, Value x, std::size_t axis, const Subscript& range) {
  if (!range.start && !range.stop && range.step == 1) return x;
  Calculator::keep_batch_axis(x, axis, "index");
  const std::int64_t size = x.shape[axis];
  const bool is_backward = range.step < 0;
  // A backward range is a forward one of the reversed axis.
  const auto place = [&](std::optional<std::int64_t> bound, std::int64_t fallback) {
    if (!bound) return fallback;
    const std::int64_t index = *bound < 0 ? *bound + size : *bound;
    return std::clamp<std::int64_t>(is_backward ? size - 1 - index : index, 0, size);
  };
  const std::int64_t first = place(range.start, 0);
  const std::int64_t step = std::min(std::abs(range.step), size);
  const std::int64_t count = (place(range.stop, size) - first + step - 1) / step;
  if (count <= 0) {
    throw InputError(fmt::format("this takes nothing from axis {} of {}", axis, describe_shape(x)),
                     "Indices count from 0, and a range ends before its second number.");
  }
  if (is_backward) x = flipped(calculator, x, axis);
  x.tensor = slice(calculator.graph(), x.tensor, axis, first, count, step);
  x.shape[axis] = count;
  return x;
}

Value subscripted(const Calculator& calculator, Value x, const std::vector<Subscript>& subscripts) {
  using Kind = Subscript::Kind;
  const auto count = [&](Kind kind) {
    return std::ranges::count(subscripts, kind, &Subscript::kind);
  };
  const std::int64_t unnamed = std::ssize(x.shape) - count(Kind::index) - count(Kind::range);
  if (unnamed < 0 || count(Kind::ellipsis) > 1) {
    throw InputError(fmt::format("these indices do not fit the shape {}", describe_shape(x)),
                     "Give at most one for each axis, and '...' at most once.");
  }
  std::size_t axis = 0;
  for (const Subscript& subscript : subscripts) {
    if (subscript.kind == Kind::ellipsis) {
      axis += unnamed;
    } else if (subscript.kind == Kind::new_axis) {
      x = with_new_axis(calculator, x, axis++);
    } else if (subscript.kind == Kind::range) {
      x = sliced(calculator, x, axis++, subscript);
    } else {
      Subscript one{.start = subscript.start};
      if (subscript.start != -1) one.stop = subscript.start.value() + 1;
      x = without_axes(calculator, sliced(calculator, x, axis, one), {axis});
    }
  }
  return x;
}

Value reshaped(const Calculator& calculator, const Value& x, const Shape& wanted) {
  Shape shape = wanted;
  const auto free = std::ranges::find(shape, -1);
  if (free != shape.end()) *free = 1;
  const bool is_positive = std::ranges::all_of(shape, [](std::int64_t size) { return size > 0; });
  if (is_positive && free != shape.end()) *free = element_count(x.shape) / element_count(shape);
  const bool keeps_batch = !x.is_batched || (!wanted.empty() && wanted[0] == -1);
  if (!is_positive || !keeps_batch || element_count(shape) != element_count(x.shape)) {
    throw InputError(
        fmt::format("{} cannot take the shape {}", describe_shape(x), to_string(wanted)),
        "Start with -1 for the batch, and let the other sizes divide a sample.");
  }
  return calculator.reshape(x, shape);
}

Value squeezed(const Calculator& calculator, const Value& x, const Axes& axes) {
  for (const std::size_t axis : axes) {
    Calculator::keep_batch_axis(x, axis, "remove");
    if (x.shape[axis] == 1) continue;
    throw InputError(fmt::format("axis {} of {} does not have size 1", axis, describe_shape(x)),
                     "Take one element of it instead, as in x[..., 0].");
  }
  return without_axes(calculator, x, axes);
}

Value transposed(const Calculator& calculator, const Value& x, const Term& call) {
  const Axes order = axes_of(call, x);
  if (!call.axes || order.size() != x.shape.size()) {
    throw InputError(fmt::format("this is no order of the axes of {}", describe_shape(x)),
                     "Name each axis once, as in transpose(x, [0, 2, 1]).");
  }
  if (x.is_batched && order[0] != 0) Calculator::keep_batch_axis(x, 0, "move");
  Value result(transpose(calculator.graph(), calculator.tensor(x), order), {}, x.is_batched);
  for (const std::size_t axis : order) result.shape.push_back(x.shape[axis]);
  return result;
}

Value joined(const Calculator& calculator, const Values& parts, std::size_t axis) {
  Value result = parts[0];
  Calculator::keep_batch_axis(result, axis, "join along");
  result.shape[axis] = 0;
  TensorIds tensors;
  for (const Value& part : parts) {
    Shape others = part.shape;
    if (axis < others.size()) others[axis] = result.shape[axis];
    if (others != result.shape || part.is_batched != result.is_batched) {
      throw InputError(fmt::format("the shapes {} and {} cannot be joined",
                                   describe_shape(parts[0]), describe_shape(part)),
                       "They must agree on every other axis.");
    }
    result.shape[axis] += part.shape[axis];
    tensors.push_back(part.tensor);
  }
  calculator.check_size(result);
  result.tensor = concatenate(calculator.graph(), tensors, axis);
  return result;
}

Value stacked(const Calculator& calculator, Values parts, const Term& call) {
  for (Value& part : parts) {
    part = with_new_axis(calculator, part, axis_of(call, part.shape.size() + 1));
  }
  return joined(calculator, parts, axis_of(call, parts[0].shape.size()));
}

}  // namespace

Axes axes_of(const Term& call, const Value& x) {
  if (!call.axes) return axes_between(0, x.shape.size());
  Axes axes;
  for (const std::int64_t written : *call.axes) {
    const std::size_t axis = axis_among(written, x.shape.size());
    if (std::ranges::count(axes, axis) > 0) {
      throw InputError(fmt::format("axis {} is named twice", axis), "Name it once.");
    }
    axes.push_back(axis);
  }
  return axes;
}

std::size_t axis_of(const Term& call, std::size_t rank) {
  if (!call.axes || call.axes->size() != 1) {
    throw InputError(call.name + " takes one axis", "Name it, such as axis=-1.");
  }
  return axis_among(call.axes->front(), rank);
}

Value without_axes(const Calculator& calculator, const Value& x, const Axes& axes) {
  Shape shape;
  for (std::size_t axis = 0; axis < x.shape.size(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) shape.push_back(x.shape[axis]);
  }
  return calculator.reshape(x, shape);
}

std::optional<Value> rearranged(const Calculator& calculator, const Term& call, const Values& in) {
  const std::string& name = call.name;
  const Value& x = in[0];
  const std::size_t rank = x.shape.size();
  if (name == "get_item") return subscripted(calculator, x, call.subscripts);
  if (name == "ravel") return reshaped(calculator, x, {-1});
  if (name == "reshape") return reshaped(calculator, x, call.axes.value_or(Shape{}));
  if (name == "expand_dims") return with_new_axis(calculator, x, axis_of(call, rank + 1));
  if (name == "squeeze") return squeezed(calculator, x, axes_of(call, x));
  if (name == "transpose") return transposed(calculator, x, call);
  if (name == "concatenate") return joined(calculator, in, axis_of(call, rank));
  if (name == "stack") return stacked(calculator, in, call);
  if (name == "batch_flatten") {
    return reshaped(calculator, x, {-1, element_count(x.shape) / x.shape[axis_among(0, rank)]});
  }
  if (name != "flip") return std::nullopt;
  Value result = x;
  for (const std::size_t axis : axes_of(call, x)) result = flipped(calculator, result, axis);
  return result;
}

}  // namespace trainer
