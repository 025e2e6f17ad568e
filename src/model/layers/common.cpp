#include "model/layers/common.h"

#include <fmt/format.h>

#include <algorithm>

#include "graph/operations/arithmetic.h"
#include "graph/operations/elementwise.h"
#include "graph/operations/reduction.h"
#include "graph/operations/shape.h"

namespace trainer {
namespace {

Constraint read_constraint(const Config* config) {
  if (!config) return {};
  Arguments arguments(*config, "constraint");
  const auto number = [&](const char* key, double fallback) {
    return static_cast<float>(arguments.non_negative(key, fallback));
  };
  Constraint constraint{Constraint::Kind::norm, 1, 1};
  if (arguments.is("NonNeg")) {
    constraint.kind = Constraint::Kind::non_negative;
  } else if (arguments.is("MaxNorm")) {
    constraint = {Constraint::Kind::norm, 0, number("max_value", 2)};
  } else if (arguments.is("MinMaxNorm")) {
    constraint = {Constraint::Kind::norm, number("min_value", 0), number("max_value", 1),
                  number("rate", 1)};
  } else if (!arguments.is("UnitNorm")) {
    arguments.refuse_name({"MaxNorm", "MinMaxNorm", "NonNeg", "UnitNorm"});
  }
  if (constraint.kind == Constraint::Kind::norm) {
    constraint.axes = read_axes(arguments, "axis", {0});
  }
  arguments.finish();
  return constraint;
}

}  // namespace

WeightArguments::WeightArguments(Arguments& arguments, std::string weight_name,
                                 const Initializer& fallback)
    : name(std::move(weight_name)),
      initializer(read_initializer(arguments, name + "_initializer", fallback)),
      regularizer(read_regularizer(arguments, name + "_regularizer")),
      constraint(read_constraint(arguments.find(name + "_constraint"))) {}

TensorId WeightArguments::declare(Lowering& lowering, const Shape& shape) const {
  if (is_constant) return lowering.stored(name, shape, initializer);
  Constraint resolved = constraint;
  for (std::int64_t& axis : resolved.axes) {
    if (axis < -std::ssize(shape) || axis >= std::ssize(shape)) {
      throw InputError(fmt::format("constrains axis {} of {}, whose shape is {}.", axis,
                                   in_quotes(name), to_string(shape)),
                       "Choose one of the weight's own axes, which count from 0.");
    }
    if (axis < 0) axis += std::ssize(shape);
  }
  std::ranges::sort(resolved.axes);
  return lowering.weight(name, shape, initializer, regularizer, resolved);
}

WeightArguments main_weight(Arguments& arguments, std::string name, const Initializer& fallback) {
  WeightArguments weight(arguments, std::move(name), fallback);
  weight.is_constant = arguments.boolean("constant", false);
  return weight;
}

BiasAndActivation::BiasAndActivation(Arguments& arguments)
    : activation_(NamedActivation::parse(arguments.find("activation"))),
      use_bias_(arguments.boolean("use_bias", true)),
      bias_(arguments, "bias", Initializer::constant(0)) {}

TensorId BiasAndActivation::declare_bias(Lowering& lowering, TensorId x) const {
  return use_bias_ ? bias_.declare(lowering, {lowering.graph().spec(x).channels()}) : TensorId{};
}

TensorId BiasAndActivation::apply(Lowering& lowering, TensorId x) const {
  return activation_.apply(lowering.graph(), x, declare_bias(lowering, x));
}

TensorId BiasAndActivation::apply(Lowering& lowering, TensorId x, const DataFormat& format) const {
  Graph& graph = lowering.graph();
  if (!format.channels_first() || !activation_.gives_probabilities()) {
    return format.leave(graph, apply(lowering, x));
  }
  const TensorId sum = activate(graph, x, ScalarOp::copy, declare_bias(lowering, x));
  return activation_.apply(graph, format.leave(graph, sum));
}

Initializer read_initializer(Arguments& arguments, const std::string& key,
                             const Initializer& fallback) {
  const Config* config = arguments.find(key);
  return config ? Initializer::parse(*config) : fallback;
}

Regularizer read_regularizer(Arguments& layer_arguments, const std::string& key) {
  const Config* config = layer_arguments.find(key);
  if (!config) return {};
  Arguments arguments(*config, "regularizer");
  const bool both = arguments.is("L1L2");
  if (!both && !arguments.is("L1") && !arguments.is("L2")) {
    arguments.refuse_name({"L1", "L2", "L1L2"});
  }
  const auto factor = [&](const char* name) {
    if (!both && !arguments.is(name)) return 0.0F;
    return static_cast<float>(arguments.non_negative(name, both ? 0 : 0.01));
  };
  const Regularizer regularizer{factor("l1"), factor("l2")};
  arguments.finish();
  return regularizer;
}

Shape read_shape(const Config& value) {
  Shape shape;
  for (const Config& size : value.elements()) {
    shape.push_back(size.is_null() || size.text == "None" ? kFree : size.integer(1));
  }
  return shape;
}

Shape read_sizes(const Config& value, std::size_t rank, std::int64_t least) {
  constexpr std::int64_t kLargest = 1'000'000;
  if (value.text.starts_with('(') || (value.is_list() && value.items.size() != rank)) {
    value.refuse(fmt::format("one number, or a list of {} in square brackets", rank));
  }
  Shape sizes;
  for (const Config& size : value.elements()) sizes.push_back(size.integer(least, kLargest));
  sizes.resize(rank, sizes.front());
  return sizes;
}

Shape read_sizes(Arguments& arguments, const std::string& key, const Shape& fallback) {
  const Config* value = arguments.find(key);
  return value ? read_sizes(*value, fallback.size()) : fallback;
}

Shape read_axes(Arguments& arguments, const std::string& key, const Shape& fallback) {
  const Config* value = arguments.find(key);
  if (!value) return fallback;
  Shape axes;
  for (const Config& axis : value->elements()) {
    axes.push_back(axis.integer(-Config::kLargestInteger));
  }
  return axes;
}

std::int64_t read_axis(Arguments& arguments) {
  const Shape axes = read_axes(arguments, "axis", {-1});
  if (axes.size() != 1) arguments.require("axis").refuse("one axis");
  return axes[0];
}

std::size_t resolve_axis(std::int64_t axis, const Shape& input) {
  const auto rank = static_cast<std::int64_t>(input.size());
  const std::int64_t resolved = axis < 0 ? axis + rank : axis;
  if (resolved < 1 || resolved >= rank) {
    throw InputError(
        fmt::format("has axis {}, but its samples have the shape {}.", axis,
                    to_string(without_batch(input))),
        fmt::format("Choose 1 to {}, or -1 for the last. Axis 0 is the batch.", rank - 1));
  }
  return static_cast<std::size_t>(resolved);
}

Axes resolve_axes(const Shape& axes, const Shape& input) {
  Axes resolved;
  for (const std::int64_t axis : axes) resolved.push_back(resolve_axis(axis, input));
  std::ranges::sort(resolved);
  resolved.erase(std::unique(resolved.begin(), resolved.end()), resolved.end());
  return resolved;
}

Shape sizes_along(const Shape& input, const Axes& axes) {
  Shape shape(input.size(), 1);
  for (const std::size_t axis : axes) shape[axis] = input[axis];
  return shape;
}

Shape sizes_of(const Shape& input, const Axes& axes) {
  Shape shape;
  for (const std::size_t axis : axes) shape.push_back(input[axis]);
  return shape.empty() ? Shape{1} : shape;
}

void require_rank(const Shape& input, std::size_t least, const char* needed) {
  if (input.size() > least) return;
  throw InputError(fmt::format("needs samples of shape {}, but gets {}.", needed,
                               to_string(without_batch(input))),
                   "Check the Input's shape and the layers before this one.");
}

void refuse_shapes(const Graph& graph, const TensorIds& inputs, const std::string& rule) {
  Names shapes;
  for (const TensorId input : inputs) {
    shapes.push_back(to_string(without_batch(graph.shape(input))));
  }
  throw InputError(
      fmt::format("gets the shapes {}, which must be {}.", join(shapes, " and "), rule),
      "Check the input's size, and the padding, strides and filters of the layers that it joins.");
}

TensorId mask_column(Graph& graph, TensorId mask) {
  Shape column = graph.shape(mask);
  column.push_back(1);
  return reshape(graph, mask, column);
}

TensorId as_indices(Lowering& lowering, TensorId x, std::int64_t limit) {
  if (lowering.graph().spec(x).type != DataType::f32) {
    throw InputError("gets indices that another layer has rounded to 16 bits.",
                     "Let it read an Input, or use --precision fp32.");
  }
  const auto origin = lowering.origin_of(x);
  if (origin && origin->scale == 1 && origin->offset == 0) {
    std::optional<std::int64_t>& known = lowering.use_of(*origin).index_limit;
    known = std::min(known.value_or(limit), limit);
  }
  return stop_gradient(lowering.graph(), x);
}

TensorId to_unit_length(Graph& graph, TensorId x, const Axes& axes) {
  const TensorId squares = unary(graph, ScalarOp::square, cast(graph, x, DataType::f32));
  const TensorId length =
      unary(graph, ScalarOp::sqrt, reduce(graph, Reduction::sum, squares, axes));
  return binary(graph, ScalarOp::divide, x, binary(graph, ScalarOp::maximum, length, 1e-7F));
}

}  // namespace trainer
