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
  Flow y = flow_of(call.add(spatial_type(stem, x), {}, {x.layer}), shape, x.order);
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
  const Flow& x = call.flow(0);
  Axes axes = call.axes(call.integers("axes", 1).value_or(Integers{}), x.rank());
  const bool keeps_axes = call.integer("keepdims", 1) != 0;
  if (call.integer("noop_with_empty_axes", 0) != 0 && axes.empty()) return {unreduced(call)};
  const bool has_fractions =
      call.op() == "ReduceMean" || call.op() == "ReduceL2" || call.op() == "ReduceLogSumExp";
  if (has_fractions && !is_floating(x.type)) {
    Call::refuse("rounds its result to integers", "Cast its input to floats first.");
  }
  if (axes.empty()) axes = axes_between(0, x.rank());
  const Flow y = reduced(call, x, axes);
  if (keeps_axes) return {y};
  Axes kept = axes_between(0, x.rank());
  std::erase_if(kept, [&](std::size_t axis) { return std::ranges::count(axes, axis) > 0; });
  return {reshaped(call, y, permuted(x.shape, kept),
                   std::ranges::find(kept, x.batch_axis()) - kept.begin())};
}

Values softmax(Call& call) {
  const Flow& given = call.rows(0);
  const bool is_of_one_axis = call.context().opset >= 13;  // Before, it took all that follow too.
  const std::size_t first =
      call.axis(call.integer("axis", is_of_one_axis ? -1 : 1), given.seen_shape().size()) +
      (given.is_folded ? 1 : 0);
  if (given.is_folded && first == 1 && given.batch() != 1) keep_batch(given, 0);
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
  Rules rules{{"LogSoftmax", softmax}, {"ReduceProd", product}, {"Softmax", softmax}};
  for (const auto& entry : kReductions) {
    rules[entry.first] = entry.first.starts_with("Global") ? global_pool : reduce;
  }
  return rules;
}

}  // namespace trainer::onnx::importing
