#include "interop/onnx/import/layout.h"

#include <fmt/ranges.h>

#include "interop/onnx/import/limits.h"

namespace trainer::onnx::importing {
namespace {

/// The axes of a sample whose place in memory matters.
Axes long_axes(const Shape& shape, Axes order) {
  order.erase(order.begin());
  std::erase_if(order, [&](std::size_t axis) { return shape[axis] == 1; });
  return order;
}

Axes batch_first(std::size_t batch_axis, std::size_t rank) {
  Axes order = axes_between(0, rank);
  std::rotate(order.begin(), order.begin() + batch_axis, order.begin() + batch_axis + 1);
  return order;
}

/// Neighbouring axes that a reshape makes into others.
struct Run {
  Axes from, to;
};

std::vector<Run> runs_between(const Flow& x, const Shape& shape, std::size_t batch_axis) {
  const Axes from = long_axes(x.shape, batch_first(x.batch_axis(), x.rank()));
  const Axes to = long_axes(shape, batch_first(batch_axis, shape.size()));
  std::vector<Run> runs;
  std::int64_t taken = 1;
  std::int64_t given = 1;
  for (std::size_t i = 0, j = 0; i < from.size() || j < to.size();) {
    if (taken == given) runs.emplace_back();
    if (taken <= given) {
      taken *= x.shape[runs.back().from.emplace_back(from.at(i++))];
    } else {
      given *= shape[runs.back().to.emplace_back(to.at(j++))];
    }
  }
  return runs;
}

/// Completes an order with the axes of size 1, each before the first that follows it in ONNX.
Axes completed(Axes order, std::size_t batch_axis, std::size_t rank) {
  for (std::size_t axis = 0; axis < rank; ++axis) {
    if (axis == batch_axis || std::ranges::count(order, axis) > 0) continue;
    order.insert(std::ranges::find_if(order, [&](std::size_t other) { return other > axis; }),
                 axis);
  }
  order.insert(order.begin(), batch_axis);
  return order;
}

std::optional<std::size_t> find_batch_axis(const Flow& x, const Shape& shape) {
  const auto before = [](const Shape& sizes, std::size_t axis) {
    return element_count({sizes.begin(), sizes.begin() + axis});
  };
  std::optional<std::size_t> found;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != x.batch() || before(shape, axis) != before(x.shape, x.batch_axis())) {
      continue;
    }
    if (!found || axis <= x.batch_axis()) found = axis;
  }
  return found;
}

/// A shape with the batch as an axis of its own, and how ONNX sees that.
struct Placement {
  Shape shape;
  std::size_t batch_axis;
  std::optional<Merge> merge;
};

Placement place_batch(const Flow& x, Shape shape) {
  if (const std::optional<std::size_t> axis = find_batch_axis(x, shape)) return {shape, *axis};
  if (x.batch() == 1) return {with_batch(1, shape), 0, Merge{}};
  std::int64_t outer = element_count({x.shape.begin(), x.shape.begin() + x.batch_axis()});
  for (std::size_t axis = 0; axis < shape.size(); outer /= shape[axis++]) {
    if (shape[axis] % (outer * x.batch()) == 0) {
      const std::int64_t inner = shape[axis] / (outer * x.batch());
      const Merge merge{outer > 1 ? 1U : 0U, inner > 1 ? 1U : 0U};
      shape[axis] = x.batch();
      shape.insert(shape.begin() + axis + 1, merge.after, inner);
      shape.insert(shape.begin() + axis, merge.before, outer);
      return {shape, axis + merge.before, merge};
    }
    if (outer % shape[axis] != 0) break;
  }
  Call::refuse("mixes the samples of a batch", "Keep the batch as an axis of its own.");
}

}  // namespace

Flow flow_of(std::string layer, const Shape& shape, const Axes& order) {
  const auto is_size = [](std::int64_t size) { return size >= 1 && size <= kMaxElements; };
  if (shape.size() > kMaxRank || !std::ranges::all_of(shape, is_size) ||
      element_count(shape) > kMaxElements * kMaxExtent) {
    Call::refuse(fmt::format("would give the shape [{}]", fmt::join(shape, ", ")),
                 "Check the size of the input.");
  }
  return {std::move(layer), without_batch(permuted(shape, order)), shape, order};
}

Flow like(const Flow& x, std::string layer) {
  return {std::move(layer), x.stored, x.shape, x.order, x.type, x.merge};
}

Axes channels_last(std::size_t rank) {
  Axes order = axes_between(0, rank);
  if (rank > 2) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

Axes with_last(const Flow& x, std::size_t axis) {
  keep_batch(x, axis);
  Axes order = x.order;
  std::erase(order, axis);
  order.push_back(axis);
  return order;
}

std::string stored_as(Call& call, const Flow& x, const Shape& sample) {
  if (x.stored == sample) return x.layer;
  if (sample.size() == 1) return call.add("Flatten", {}, {x.layer}, "flatten");
  return call.add("Reshape", {{"target_shape", sample}}, {x.layer}, "reshape");
}

Flow arranged(Call& call, const Flow& x, const Axes& order) {
  Flow y = with_batch_at(x, order.at(0));
  if (long_axes(y.shape, y.order) != long_axes(y.shape, order)) {
    Shape dims;
    for (std::size_t place = 1; place < order.size(); ++place) {
      dims.push_back(static_cast<std::int64_t>(y.place_of(order[place])));
    }
    const std::string whole = stored_as(call, y, without_batch(permuted(y.shape, y.order)));
    y.layer = call.add("Permute", {{"dims", dims}}, {whole}, "permute");
    y.stored = without_batch(permuted(y.shape, order));
  }
  const Shape sample = without_batch(permuted(y.shape, order));
  y.layer = stored_as(call, y, sample);
  y.stored = sample;
  y.order = order;
  return y;
}

Flow arranged_as_image(Call& call, const Flow& x) {
  if (x.rank() < 3 || x.rank() > 5) {
    Call::refuse(fmt::format("gets a tensor of rank {}, and takes only 3 to 5", x.rank()));
  }
  return arranged(call, x, channels_last(x.rank()));
}

Flow transposed(Flow x, const Axes& order) {
  const std::vector<Axes> seen = x.seen_axes();
  Axes all(x.hides_batch() ? 1 : 0);
  for (const std::size_t axis : order) {
    all.insert(all.end(), seen.at(axis).begin(), seen[axis].end());
  }
  x.shape = permuted(x.shape, all);
  for (std::size_t& axis : x.order) axis = std::ranges::find(all, axis) - all.begin();
  x.before_reshape = nullptr;
  return x;
}

Flow reshaped(Call& call, const Flow& x, const Shape& shape,
              std::optional<std::size_t> batch_axis) {
  const auto is_it = [&](const Flow& y) {
    return shape == y.seen_shape() && (!batch_axis || (!y.merge && batch_axis == y.batch_axis()));
  };
  if (is_it(x)) return x;
  call.require(element_count(shape) == element_count(x.shape) && shape.size() <= kMaxRank,
               fmt::format("cannot make {} of {}", to_string(shape), to_string(x.seen_shape())));
  if (x.before_reshape && is_it(*x.before_reshape)) {
    Flow restored = *x.before_reshape;
    restored.is_sole &= x.is_sole;
    return restored;
  }
  const Placement placed = batch_axis ? Placement{shape, *batch_axis} : place_batch(x, shape);
  const Shape& whole = placed.shape;

  // Each run must lie in one piece. The runs themselves keep their order in memory.
  std::vector<Run> runs = runs_between(x, whole, placed.batch_axis);
  std::ranges::sort(runs, {}, [&](const Run& run) { return x.place_of(run.from[0]); });
  Axes from;
  Axes to;
  for (const Run& run : runs) {
    from.insert(from.end(), run.from.begin(), run.from.end());
    to.insert(to.end(), run.to.begin(), run.to.end());
  }
  Flow y = from == long_axes(x.shape, x.order)
               ? x
               : arranged(call, x, completed(from, x.batch_axis(), x.rank()));
  y.shape = whole;
  y.order = completed(to, placed.batch_axis, whole.size());
  y.merge = placed.merge;
  Flow before = x;
  before.before_reshape = nullptr;
  y.before_reshape = std::make_shared<const Flow>(std::move(before));
  return y;
}

Flow with_batch_at(Flow x, std::size_t axis) {
  if (x.batch_axis() == axis) return x;
  if (x.batch() != 1 || x.shape.at(axis) != 1) {
    Call::refuse(fmt::format("needs the batch on axis {}, but it is on {}", axis, x.batch_axis()));
  }
  std::swap(x.order[0], x.order[x.place_of(axis)]);
  return x;
}

void keep_batch(const Flow& x, std::size_t axis) {
  if (axis != x.batch_axis()) return;
  Call::refuse(
      "works along the batch, so a sample's result would depend on the others",
      "Export a model that treats each sample by itself, and leave the loss out of it. If it "
      "only indexes its samples, export it with a batch of one.");
}

Flow stretched(Call& call, const Flow& x, const Shape& shape) {
  if (shape == x.shape) return x;
  std::string formula = "x";
  for (std::size_t axis = 0; axis < x.rank(); ++axis) {
    if (shape[axis] == x.shape[axis]) continue;
    keep_batch(x, axis);
    formula = fmt::format("repeat({}, {}, axis={})", formula, shape[axis], x.place_of(axis));
  }
  return computed(call, formula, {arranged(call, x)}, shape, "repeat");
}

Flow computed(Call& call, const std::string& formula, const std::vector<Flow>& inputs,
              const Shape& shape, const std::string& role) {
  Names layers;
  for (const Flow& input : inputs) layers.push_back(input.layer);
  Flow y =
      flow_of(call.add("Expression", {{"formula", formula}}, layers, role), shape, inputs[0].order);
  y.type = inputs[0].type;
  y.merge = inputs[0].merge;
  return y;
}

std::string subscript(std::size_t place, const std::string& range) {
  Names ranges(place, ":");
  ranges.push_back(range);
  return "x[" + join(ranges) + "]";
}

}  // namespace trainer::onnx::importing
