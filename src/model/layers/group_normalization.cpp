// Normalisation within each sample: y = (x - mean) / sqrt(variance + epsilon) * gamma + beta.
//
// LayerNormalization  takes the statistics over `axis`, and gamma and beta have those sizes.
// GroupNormalization  takes them over space and a group of channels; gamma and beta by channel.
// RMSNormalization    divides by the root mean square over `axis`, and has only a `scale`.
// UnitNormalization   only divides by the length along `axis`.

#include <fmt/format.h>

#include "graph/operations/arithmetic.h"
#include "graph/operations/elementwise.h"
#include "graph/operations/neural/normalization.h"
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

  /// With weights along these axes of x.
  Normalization declare(Lowering& lowering, const Shape& x, const Axes& axes) const {
    Graph& graph = lowering.graph();
    const auto along_axes = [&](const WeightArguments& weight) {
      return reshape(graph, weight.declare(lowering, sizes_of(x, axes)), sizes_along(x, axes));
    };
    return {scale_ ? along_axes(gamma_) : constant(graph, 1),
            center_ ? along_axes(beta_) : constant(graph, 0), epsilon_};
  }

 private:
  float epsilon_;
  bool scale_, center_;
  WeightArguments gamma_, beta_;
};

Layer layer_normalization_layer(Arguments& arguments) {
  const Shape keras_axes = read_axes(arguments, "axis", {-1});
  const SampleNormalization normalization(arguments);
  if (arguments.boolean("rms_scaling", false)) arguments.require("rms_scaling").refuse("false");

  return [=](Lowering& lowering, const TensorIds& inputs) {
    Graph& graph = lowering.graph();
    const Axes axes = resolve_axes(keras_axes, graph.shape(inputs[0]));
    const Normalization weights = normalization.declare(lowering, graph.shape(inputs[0]), axes);
    return lowering.in_compute_type(
        normalize_over(graph, cast(graph, inputs[0], DataType::f32), weights, axes));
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
    const Shape flat{input[0], group_axes(input, 1, last).length, input.back()};
    const TensorId y = normalize_groups(graph, cast(graph, reshape(graph, x, flat), DataType::f32),
                                        normalization.declare(lowering, flat, {2}), groups);
    return move_axis(graph, lowering.in_compute_type(reshape(graph, y, input)), last, axis);
  };
}

Layer rms_normalization_layer(Arguments& arguments) {
  const Shape keras_axes = read_axes(arguments, "axis", {-1});
  const auto epsilon = static_cast<float>(arguments.non_negative("epsilon", 1e-6));
  const bool has_scale = arguments.boolean("scale", true);

  return [=](Lowering& lowering, const TensorIds& inputs) {
    Graph& graph = lowering.graph();
    const TensorId x = cast(graph, inputs[0], DataType::f32);
    const Shape& shape = graph.shape(x);
    const Axes axes = resolve_axes(keras_axes, shape);
    const TensorId mean_square = mean(graph, unary(graph, ScalarOp::square, x), axes);
    TensorId y = multiply(
        graph, x, unary(graph, ScalarOp::inverse_sqrt, affine(graph, mean_square, 1, epsilon)));
    if (has_scale) {
      const TensorId scale =
          lowering.weight("scale", sizes_of(shape, axes), Initializer::constant(1));
      y = multiply(graph, y, reshape(graph, scale, sizes_along(shape, axes)));
    }
    return lowering.in_compute_type(y);
  };
}

Layer unit_normalization_layer(Arguments& arguments) {
  const Shape keras_axes = read_axes(arguments, "axis", {-1});
  return [=](Lowering& lowering, const TensorIds& inputs) {
    Graph& graph = lowering.graph();
    return to_unit_length(graph, inputs[0], resolve_axes(keras_axes, graph.shape(inputs[0])));
  };
}

const LayerRegistration kLayerNormLayer({"LayerNormalization"}, layer_normalization_layer, kScales);
const LayerRegistration kGroupNormLayer({"GroupNormalization"}, group_normalization_layer, kScales);
const LayerRegistration kRmsNormLayer({"RMSNormalization"}, rms_normalization_layer,
                                      {.scales = true});
const LayerRegistration kUnitNormLayer({"UnitNormalization"}, unit_normalization_layer, kScales);

}  // namespace
}  // namespace trainer
