// Rescaling:      y = x * scale + offset, with one number or one for each channel.
// Normalization:  y = (x - mean) / sqrt(variance), or the inverse. The statistics are arguments,
//                 or else the variables that Keras's `adapt` has set.

#include <fmt/format.h>

#include "graph/operations/arithmetic.h"
#include "graph/operations/elementwise.h"
#include "graph/operations/shape.h"
#include "model/layers/common.h"

namespace trainer {
namespace {

void append_numbers(const Config& value, std::vector<float>& numbers) {
  if (!value.is_list()) return numbers.push_back(static_cast<float>(value.number()));
  for (const Config& item : value.items) append_numbers(item, numbers);
}

std::vector<float> read_numbers(const Config* value) {
  std::vector<float> numbers;
  if (value) append_numbers(*value, numbers);
  if (value && numbers.empty()) value->refuse("a number, or a list of numbers");
  return numbers;
}

/// One number, or one for each element of `shape`.
TensorId spread_over(Graph& graph, const std::vector<float>& numbers, const Shape& shape) {
  if (numbers.size() == 1) return constant(graph, numbers[0]);
  if (std::ssize(numbers) == element_count(shape)) return constant(graph, shape, numbers);
  throw InputError(fmt::format("has a list of {} for {}.", counted(std::ssize(numbers), "number"),
                               counted(element_count(shape), "channel")),
                   "Give one number, or one for each.");
}

Layer rescaling_layer(Arguments& arguments) {
  const std::vector<float> scale = read_numbers(&arguments.require("scale"));
  std::vector<float> offset = read_numbers(arguments.find("offset"));
  if (offset.empty()) offset = {0};

  return [=](Lowering& lowering, const TensorIds& inputs) {
    Graph& graph = lowering.graph();
    if (scale.size() > 1 || offset.size() > 1) {
      require_rank(graph.shape(inputs[0]), 1, "(..., channels)");
      const Shape channels{graph.spec(inputs[0]).channels()};
      const TensorId scaled = multiply(graph, inputs[0], spread_over(graph, scale, channels));
      return binary(graph, ScalarOp::add, scaled, spread_over(graph, offset, channels));
    }
    const TensorId y = affine(graph, inputs[0], scale[0], offset[0]);
    if (const auto origin = lowering.origin_of(inputs[0])) {
      lowering.set_origin(y, {origin->input, origin->scale * scale[0],
                              origin->offset * scale[0] + offset[0], origin->is_resized});
    }
    return y;
  };
}

Layer normalization_layer(Arguments& arguments) {
  const Shape keras_axes = read_axes(arguments, "axis", {-1});
  const std::vector<float> means = read_numbers(arguments.find("mean"));
  const std::vector<float> variances =
      read_numbers(means.empty() ? nullptr : &arguments.require("variance"));
  const bool inverts = arguments.boolean("invert", false);

  return [=](Lowering& lowering, const TensorIds& inputs) {
    Graph& graph = lowering.graph();
    const TensorId x = inputs[0];
    const Axes axes = resolve_axes(keras_axes, graph.shape(x));
    const Shape along = sizes_along(graph.shape(x), axes);
    const auto statistic = [&](const char* name, const std::vector<float>& given, double first) {
      if (!given.empty()) return spread_over(graph, given, along);
      const Shape shape = sizes_of(graph.shape(x), axes);
      return reshape(graph, lowering.stored(name, shape, Initializer::constant(first)), along);
    };
    const TensorId centre = statistic("mean", means, 0);
    const TensorId root = unary(graph, ScalarOp::sqrt, statistic("variance", variances, 1));
    const TensorId deviation = binary(graph, ScalarOp::maximum, root, 1e-7F);
    if (inverts) return binary(graph, ScalarOp::add, multiply(graph, x, deviation), centre);
    return binary(graph, ScalarOp::divide, binary(graph, ScalarOp::subtract, x, centre), deviation);
  };
}

const LayerRegistration kRescalingLayer({"Rescaling"}, rescaling_layer, kScales);
const LayerRegistration kNormalizationLayer({"Normalization"}, normalization_layer, kScales);

}  // namespace
}  // namespace trainer
