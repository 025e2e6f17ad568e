// Reductions, global pools and softmax.

#include <fmt/ranges.h>

#include "interop/onnx/import/rules.h"

namespace trainer::onnx::importing {
namespace {

const std::map<std::string, std::string> kReductions{
    {"GlobalAveragePool", "mean(x"}, {"GlobalMaxPool", "max(x"},
    {"ReduceL1", "sum(abs(x)"},      {"ReduceL2", "norm(x"},
    {"ReduceMax", "max(x"},          {"ReduceLogSumExp", "logsumexp(x"},
    {"ReduceMean", "mean(x"},        {"ReduceMin", "min(x"},
    {"ReduceSum", "sum(x"},          {"ReduceSumSquare", "sum(square(x)"}};

Axes places_of(const Flow& x, const Axes& axes) {
  Axes places;
  for (const std::size_t axis : axes) {
    keep_batch(x, axis);
    places.push_back(x.place_of(axis));
  }
  std::ranges::sort(places);
  return places;
}

/// The reduced axes stay, with size 1.
Flow reduced(Call& call, const Flow& given, const Axes& axes) {
  const Flow x = arranged(call, given);
  const Axes places = places_of(x, axes);
  Shape shape = x.shape;
  for (const std::size_t axis : axes) shape[axis] = 1;
  const std::string& start = kReductions.at(call.op());
  const bool is_pool = (start == "mean(x" || start == "max(x") && x.rank() >= 3 && x.rank() <= 5 &&
                       places == axes_between(1, x.rank() - 1);
  if (!is_pool) {
    return computed(call,
                    fmt::format("{}, axis=[{}], keepdims=True)", start, fmt::join(places, ", ")),
                    {x}, shape);
  }
  const char* stem = start == "max(x" ? "GlobalMaxPooling" : "GlobalAveragePooling";
  Flow y =
      seen_with(flow_of(call.add(spatial_type(stem, x), {}, {x.layer}), shape, x.order), x.merge);
  y.stored = {y.stored.back()};
  return y;
}

Values global_pool(Call& call) {
  const Flow x = arranged_as_image(call, call.flow(0));
  return {reduced(call, x, axes_between(2, x.rank()))};
}

/// Exporters multiply sizes in this way.
Values product(Call& call) {
  const Tensor& factors = call.tensor(0);
  if (factors.shape.size() != 1 || is_floating(factors.type)) Call::refuse("is not of a shape");
  const bool has_axes = !call.integers("axes", 1).value_or(Integers{}).empty();
  const bool keeps_axes = call.integer("keepdims", 1) != 0;
  if (call.integer("noop_with_empty_axes", 0) != 0 && !has_axes) return {call.value(0)};
  Tensor result = integer_list({element_count(factors.integers)});
  if (!keeps_axes) result.shape = {};
  return {call.folded(std::move(result))};
}

/// What a reduction makes of each element, even where it has no axes to reduce.
Value unreduced(Call& call) {
  const Value& x = call.value(0);
  if (call.op() == "ReduceL1" || call.op() == "ReduceL2") return applied(call, "Abs", {x});
  if (call.op() != "ReduceSumSquare") return x;
  return applied(call, "Mul", {x, x});
}

Values reduce(Call& call) {
  const Flow& x = call.any_flow(0);
  const std::size_t rank = call.shape(0).size();
  Axes axes = call.axes(call.integers("axes", 1).value_or(Integers{}), rank);
  const bool keeps_axes = call.integer("keepdims", 1) != 0;
  if (call.integer("noop_with_empty_axes", 0) != 0 && axes.empty()) return {unreduced(call)};
  const bool has_fractions =
      call.op() == "ReduceMean" || call.op() == "ReduceL2" || call.op() == "ReduceLogSumExp";
  if (has_fractions && !is_floating(x.type)) {
    Call::refuse("rounds its result to integers", "Cast its input to floats first.");
  }
  if (axes.empty()) axes = axes_between(0, rank);
  Axes own;
  for (const std::size_t axis : axes) own.push_back(own_axis(x, axis));
  const Flow y = reduced(call, x, own);
  return {keeps_axes
              ? y
              : applied(call, "Squeeze", {y, fixed(integer_list({axes.begin(), axes.end()}))})};
}

Values place_of_extreme(Call& call) {
  const Flow x = arranged(call, call.any_flow(0));
  const std::size_t seen = call.axis(call.integer("axis", 0), call.shape(0).size());
  const std::size_t axis = own_axis(x, seen);
  if (call.integer("select_last_index", 0) != 0) Call::refuse("takes the last of equal values");
  Shape shape = x.shape;
  shape[axis] = 1;
  const Flow y = computed(call,
                          fmt::format("argmax({}x, axis={}, keepdims=True)",
                                      call.op() == "ArgMin" ? "-" : "", places_of(x, {axis})[0]),
                          {x}, shape);
  if (call.integer("keepdims", 1) != 0) return {y};
  return {applied(call, "Squeeze", {y, fixed(integer_list({static_cast<std::int64_t>(seen)}))})};
}

Values cumulative_sum(Call& call) {
  const Shape shape = call.shape(0);
  const std::size_t axis = call.axis(call.tensor(1).integers.at(0), shape.size());
  const bool is_exclusive = call.integer("exclusive", 0) != 0,
             is_reversed = call.integer("reverse", 0) != 0;
  // Positions are often counted in this way, and masks are made of them.
  if (call.is_constant(0) && !is_floating(call.type(0)) && !is_exclusive && !is_reversed) {
    call.reserve(shape);
    Tensor sums = call.tensor(0);
    const auto [outer, length, inner] = group_axes(shape, axis, axis + 1);
    for (std::int64_t i = 0; i < count_of(sums); ++i) {
      if (i / inner % length > 0) sums.integers[i] += sums.integers[i - inner];
    }
    return {fixed(std::move(sums))};
  }
  const Flow x = arranged(call, call.any_flow(0));
  const std::string formula =
      is_reversed ? "flip(cumsum(flip(x, {0}), axis={0}), {0})" : "cumsum(x, axis={0})";
  return {computed(call,
                   fmt::format(fmt::runtime(formula), places_of(x, {own_axis(x, axis)})[0]) +
                       (is_exclusive ? " - x" : ""),
                   {x}, x.shape)};
}

Values softmax(Call& call) {
  const Flow& given = call.any_flow(0);
  const bool is_of_one_axis = call.context().opset >= 13;  // Before, it took all that follow too.
  const std::size_t first = own_axis(
      given, call.axis(call.integer("axis", is_of_one_axis ? -1 : 1), call.shape(0).size()));
  Axes axes = axes_between(first, is_of_one_axis ? first + 1 : given.rank());
  std::erase_if(axes, [&](std::size_t axis) { return axis != first && given.shape[axis] == 1; });
  const std::string name = call.op() == "Softmax" ? "softmax" : "log_softmax";
  if (axes.size() == 1) {
    const Flow x = arranged(call, given, with_last(given, first));
    return {like(x, call.add("Activation", {{"activation", name}}, {x.layer}))};
  }
  const Flow x = arranged(call, given);
  const Axes places = places_of(x, axes);
  return {
      computed(call, fmt::format("{}(x, axis=[{}])", name, fmt::join(places, ", ")), {x}, x.shape)};
}

}  // namespace

Rules reduction_rules() {
  Rules rules{{"ArgMax", place_of_extreme}, {"ArgMin", place_of_extreme},
              {"CumSum", cumulative_sum},   {"LogSoftmax", softmax},
              {"ReduceProd", product},      {"Softmax", softmax}};
  for (const auto& entry : kReductions) {
    rules[entry.first] = entry.first.starts_with("Global") ? global_pool : reduce;
  }
  return rules;
}

}  // namespace trainer::onnx::importing
