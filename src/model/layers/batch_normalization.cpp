// BatchNormalization: y = (x - mean) / sqrt(variance + epsilon) * gamma + beta, for each channel.
//
// Training uses the statistics of the global batch, over all ranks. Validation, prediction and a
// frozen layer use the moving ones.

#include "graph/operations/batch_norm.h"
#include "graph/operations/elementwise.h"
#include "model/layers/common.h"

namespace trainer {

Layer batch_normalization_layer(Arguments& arguments) {
  const std::int64_t axis = arguments.integer("axis", -1, -Config::kLargestInteger);
  const Config* given_momentum = arguments.find("momentum");
  const double momentum = given_momentum ? given_momentum->number(0, 1) : 0.99;
  const auto epsilon = static_cast<float>(arguments.non_negative("epsilon", 1e-3));
  const bool scale = arguments.boolean("scale", true);
  const bool center = arguments.boolean("center", true);
  const WeightArguments gamma(arguments, "gamma", Initializer::constant(1));
  const WeightArguments beta(arguments, "beta", Initializer::constant(0));
  const Initializer first_mean =
      read_initializer(arguments, "moving_mean_initializer", Initializer::constant(0));
  const Initializer first_variance =
      read_initializer(arguments, "moving_variance_initializer", Initializer::constant(1));

  return [=](Lowering& lowering, const TensorIds& inputs) {
    Graph& graph = lowering.graph();
    const TensorId x = inputs[0];
    if (resolve_axis(axis, graph.shape(x)) + 1 != graph.shape(x).size()) {
      throw InputError("normalises an axis other than the last.",
                       "Put the channels last, and leave 'axis' out.");
    }
    const Shape channels{graph.spec(x).channels()};
    const Normalization normalization{
        scale ? gamma.declare(lowering, channels) : fill(graph, {channels}, 1),
        center ? beta.declare(lowering, channels) : fill(graph, {channels}, 0), epsilon};
    const Statistics moving{lowering.statistic("moving_mean", channels, first_mean),
                            lowering.statistic("moving_variance", channels, first_variance)};
    if (!lowering.mode().training || !lowering.trainable()) {
      return normalize(graph, x, normalization, moving);
    }
    const BatchNormalized result =
        normalize_by_batch(graph, x, normalization, lowering.mode().share);
    lowering.average_into(moving.mean, result.statistics.mean, momentum);
    lowering.average_into(moving.variance, result.statistics.variance, momentum);
    return result.y;
  };
}

}  // namespace trainer
