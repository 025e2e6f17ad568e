#include "formula/rearranging.h"

#include <fmt/format.h>

#include <algorithm>

#include "graph/operations/rearrange.h"
#include "graph/operations/selection.h"

namespace trainer {
namespace {

/// A NumPy axis, which may count from the end.
std::size_t axis_among(std::int64_t axis, std::size_t rank) {
  const auto count = static_cast<std::int64_t>(rank);
  if (axis < -count || axis >= count) {
    throw InputError(fmt::format("there is no axis {} among {}", axis, rank),
                     "Axis 0 is the batch, and -1 is the last.");
  }
  return static_cast<std::size_t>(axis < 0 ? axis + count : axis);
}

Value flipped(const Value& x, std::size_t axis) {
  x.keep_batch_axis(axis, "reverse");
  return x.map(reverse, axis);
}

Value with_new_axis(const Value& x, std::size_t axis) {
  x.keep_batch_axis(axis, "move");
  Shape shape = x.shape();
  shape.insert(shape.begin() + static_cast<std::ptrdiff_t>(axis), 1);
  return x.reshaped(shape);
}

/// Python's start:stop:step along one axis.
Value sliced(Value x, std::size_t axis, const Subscript& range) {
  if (!range.start && !range.stop && range.step == 1) return x;
  x.keep_batch_axis(axis, "index");
  const std::int64_t size = x.shape()[axis];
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
  if (is_backward) x = flipped(x, axis);
  Shape shape = x.shape();
  shape[axis] = count;
  return x.with(slice(x.graph(), x.id(), axis, first, count, step), shape);
}

Value subscripted(Value x, const std::vector<Subscript>& subscripts) {
  using Kind = Subscript::Kind;
  const auto count = [&](Kind kind) {
    return std::ranges::count(subscripts, kind, &Subscript::kind);
  };
  const std::int64_t unnamed = std::ssize(x.shape()) - count(Kind::index) - count(Kind::range);
  if (unnamed < 0 || count(Kind::ellipsis) > 1) {
    throw InputError(fmt::format("these indices do not fit the shape {}", describe_shape(x)),
                     "Give at most one for each axis, and '...' at most once.");
  }
  std::size_t axis = 0;
  for (const Subscript& subscript : subscripts) {
    if (subscript.kind == Kind::ellipsis) {
      axis += unnamed;
    } else if (subscript.kind == Kind::new_axis) {
      x = with_new_axis(x, axis++);
    } else if (subscript.kind == Kind::range) {
      x = sliced(x, axis++, subscript);
    } else {
      Subscript one{.start = subscript.start};
      if (subscript.start != -1) one.stop = subscript.start.value() + 1;
      x = without_axes(sliced(x, axis, one), {axis});
    }
  }
  return x;
}

Value reshaped(const Value& x, const Shape& wanted) {
  Shape shape = wanted;
  const auto free = std::ranges::find(shape, -1);
  if (free != shape.end()) *free = 1;
  const bool is_positive = std::ranges::all_of(shape, [](std::int64_t size) { return size > 0; });
  if (is_positive && free != shape.end()) *free = element_count(x.shape()) / element_count(shape);
  const bool keeps_batch = !x.is_batched() || (!wanted.empty() && wanted[0] == -1);
  if (!is_positive || !keeps_batch || element_count(shape) != element_count(x.shape())) {
    throw InputError(
        fmt::format("{} cannot take the shape {}", describe_shape(x), to_string(wanted)),
        "Start with -1 for the batch, and let the other sizes divide a sample.");
  }
  return x.reshaped(shape);
}

Value squeezed(const Value& x, const Axes& axes) {
  for (const std::size_t axis : axes) {
    x.keep_batch_axis(axis, "remove");
    if (x.shape()[axis] == 1) continue;
    throw InputError(fmt::format("axis {} of {} does not have size 1", axis, describe_shape(x)),
                     "Take one element of it instead, as in x[..., 0].");
  }
  return without_axes(x, axes);
}

Value transposed(const Value& x, const Term& call) {
  const Axes order = axes_of(call, x);
  if (!call.axes || order.size() != x.shape().size()) {
    throw InputError(fmt::format("this is no order of the axes of {}", describe_shape(x)),
                     "Name each axis once, as in transpose(x, [0, 2, 1]).");
  }
  if (x.is_batched() && order[0] != 0) x.keep_batch_axis(0, "move");
  Shape shape;
  for (const std::size_t axis : order) shape.push_back(x.shape()[axis]);
  return x.with(transpose(x.graph(), x.tensor(), order), shape);
}

Value stacked(Values parts, const Term& call) {
  for (Value& part : parts) {
    part = with_new_axis(part, axis_of(call, part.shape().size() + 1));
  }
  return joined(parts, axis_of(call, parts[0].shape().size()));
}

Value repeated(const Value& x, std::int64_t repeats, std::size_t axis) {
  x.keep_batch_axis(axis, "repeat");
  if (repeats < 1) throw InputError("this repeats nothing", "Repeat once or more.");
  Shape shape = x.shape();
  const bool is_single = shape[axis] == 1;
  const Value ones = is_single ? x : with_new_axis(x, axis + 1);
  Shape copies = ones.shape();
  copies[is_single ? axis : axis + 1] = repeats;
  shape[axis] *= repeats;
  x.check_size(copies);
  return x.with(broadcast(x.graph(), ones.tensor(), x.local_shape(copies)), copies).reshaped(shape);
}

Value taken(const Values& in, std::size_t axis) {
  const Value &x = in[0], &places = in[1];
  x.keep_batch_axis(axis, "index");
  Shape others = x.shape();
  others[axis] = 1;
  const std::optional<Shape> shape = broadcast_shape(others, places.shape());
  const Value& leader = leader_of(in);
  if (!shape || others.size() != places.shape().size() ||
      (leader.is_batched() && (*shape)[0] != leader.shape()[0])) {
    throw InputError(
        fmt::format("indices of shape {} do not fit {}", describe_shape(places), describe_shape(x)),
        "Give them as many axes, each but the indexed one of the same size or of 1.");
  }
  leader.check_size(*shape);
  const TensorId table = x.tensor();
  return leader.with(take_along_axis(x.graph(), table, places.tensor(), axis), *shape);
}

}  // namespace

Axes axes_of(const Term& call, const Value& x) {
  if (!call.axes) return axes_between(0, x.shape().size());
  Axes axes;
  for (const std::int64_t written : *call.axes) {
    const std::size_t axis = axis_among(written, x.shape().size());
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

Value without_axes(const Value& x, const Axes& axes) {
  Shape shape;
  for (std::size_t axis = 0; axis < x.shape().size(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) shape.push_back(x.shape()[axis]);
  }
  return x.reshaped(shape);
}

std::optional<Value> rearranged(const Term& call, const Values& in) {
  const std::string& name = call.name;
  const Value& x = in[0];
  const std::size_t rank = x.shape().size();
  if (name == "get_item") return subscripted(x, call.subscripts);
  if (name == "ravel") return reshaped(x, {-1});
  if (name == "reshape") return reshaped(x, call.axes.value_or(Shape{}));
  if (name == "expand_dims") return with_new_axis(x, axis_of(call, rank + 1));
  if (name == "squeeze") return squeezed(x, axes_of(call, x));
  if (name == "transpose") return transposed(x, call);
  if (name == "concatenate") return joined(in, axis_of(call, rank));
  if (name == "stack") return stacked(in, call);
  if (name == "repeat") return repeated(x, call.repeats, axis_of(call, rank));
  if (name == "take_along_axis") return taken(in, axis_of(call, rank));
  if (name == "batch_flatten") {
    return reshaped(x, {-1, element_count(x.shape()) / x.shape()[axis_among(0, rank)]});
  }
  if (name != "flip") return std::nullopt;
  Value result = x;
  for (const std::size_t axis : axes_of(call, x)) result = flipped(result, axis);
  return result;
}

}  // namespace trainer
