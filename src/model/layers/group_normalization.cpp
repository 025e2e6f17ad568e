// Normalisation within each sample: y = (x - mean) / sqrt(variance + epsilon) * gamma + beta.
//
// LayerNormalization  takes the statistics over `axis`, and gamma and beta have those sizes.
// GroupNormalization  takes them over space and a group of channels; gamma and beta by channel.
// UnitNormalization   only divides by the length along `axis`.

#include <fmt/format.h>

#include "graph/operations/arithmetic.h"
#include "graph/operations/elementwise.h"
#include "graph/operations/rearrange.h"
#include "graph/operations/reduction.h"
#include "graph/operations/shape.h"
#include "model/layers/common.h"

namespace trainer {
namespace {

class SampleNormalization {
 public:
  explicit SampleNormalization(Arguments& arguments)
      : epsilon_(static_cast<float>(arguments.non_negative("epsilon", 1e-3))),
        scale_(arguments.boolean("scale", true)),
        center_(arguments.boolean("center", true)),
        gamma_(arguments, "gamma", Initializer::constant(1)),
        beta_(arguments, "beta", Initializer::constant(0)) {}

  /// In fp32, whatever x is.
  TensorId standardize(Graph& graph, TensorId x, const Axes& axes) const {
    x = cast(graph, x, DataType::f32);
    const TensorId centred = binary(graph, Binary::subtract, x, mean(graph, x, axes));
    const TensorId variance = mean(graph, unary(graph, Unary::square, centred), axes);
    return binary(graph, Binary::divide, centred,
                  unary(graph, Unary::sqrt, affine(graph, variance, 1, epsilon_)));
  }

  TensorId scale_and_shift(Lowering& lowering, TensorId x, const Axes& axes) const {
    Graph& graph = lowering.graph();
    const Shape& input = graph.shape(x);
    const auto along_axes = [&](const WeightArguments& weight) {
      return reshape(graph, weight.declare(lowering, sizes_of(input, axes)),
                     sizes_along(input, axes));
    };
    if (scale_) x = multiply(graph, x, along_axes(gamma_));
    if (center_) x = binary(graph, Binary::add, x, along_axes(beta_));
    return lowering.in_compute_type(x);
  }

 private:
  float epsilon_;
  bool scale_, center_;
  WeightArguments gamma_, beta_;
};

}  // namespace

Layer layer_normalization_layer(Arguments& arguments) {
  const Shape keras_axes = read_axes(arguments, "axis", {-1});
  const SampleNormalization normalization(arguments);
  if (arguments.boolean("rms_scaling", false)) arguments.require("rms_scaling").refuse("false");

  return [=](Lowering& lowering, const TensorIds& inputs) {
    Graph& graph = lowering.graph();
    const Axes axes = resolve_axes(keras_axes, graph.shape(inputs[0]));
    return normalization.scale_and_shift(lowering,
                                         normalization.standardize(graph, inputs[0], axes), axes);
  };
}

Layer group_normalization_layer(Arguments& arguments) {
  const std::int64_t keras_axis = read_axis(arguments);
  const std::int64_t given_groups = arguments.integer("groups", 32, -1);
  const SampleNormalization normalization(arguments);

  return [=](Lowering& lowering, const TensorIds& inputs) {
    Graph& graph = lowering.graph();
    const std::size_t axis = resolve_axis(keras_axis, graph.shape(inputs[0]));
    const std::size_t last = graph.shape(inputs[0]).size() - 1;
    const TensorId x = move_axis(graph, inputs[0], axis, last);
    const Shape& input = graph.shape(x);
    const std::int64_t groups = given_groups == -1 ? input.back() : given_groups;
    if (groups == 0 || input.back() % groups != 0) {
      throw InputError(
          fmt::format("has {} groups and {}.", groups, counted(input.back(), "channel")),
          "Choose a number of groups that divides the channels, or -1 for one each.");
    }
    const Shape grouped{input[0], group_axes(input, 1, last).length, groups, input.back() / groups};
    const TensorId standard = normalization.standardize(graph, reshape(graph, x, grouped), {1, 3});
    return move_axis(
        graph, normalization.scale_and_shift(lowering, reshape(graph, standard, input), {last}),
        last, axis);
  };
}

Layer unit_normalization_layer(Arguments& arguments) {
  const Shape keras_axes = read_axes(arguments, "axis", {-1});
  return [=](Lowering& lowering, const TensorIds& inputs) {
    Graph& graph = lowering.graph();
    return to_unit_length(graph, inputs[0], resolve_axes(keras_axes, graph.shape(inputs[0])));
  };
}

}  // namespace trainer
