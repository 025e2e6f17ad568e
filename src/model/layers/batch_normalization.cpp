// BatchNormalization: y = (x - mean) / sqrt(variance + epsilon) * gamma + beta, for each channel.
//
// Training uses the statistics of the global batch, over all ranks, without masked steps.
// Validation, prediction and a frozen layer use the moving ones. `fused`, `unbiased`,
// `uses_mask` and `frozen_statistics` give the formulas of earlier versions of Keras.

#include <algorithm>

#include "graph/operations/arithmetic.h"
#include "graph/operations/elementwise.h"
#include "graph/operations/neural/normalization.h"
#include "graph/operations/rearrange.h"
#include "graph/operations/reduction.h"
#include "graph/operations/shape.h"
#include "model/layers/common.h"

namespace trainer {
namespace {

BatchNormalized normalize_kept(Graph& graph, TensorId x, TensorId mask,
                               const Normalization& normalization, const LocalBatch& local_batch) {
  const TensorId kept = mask_column(graph, mask);
  const Axes rows = axes_between(0, graph.shape(mask).size());
  const auto total = [&](TensorId values) {
    const TensorId sums = reduce(graph, Reduction::sum, values, rows);
    return all_reduce(graph, affine(graph, reshape(graph, sums, {graph.spec(sums).count()}), 1),
                      local_batch);
  };
  const TensorId count = affine(graph, total(kept), 1, 1e-7F);
  const auto average = [&](TensorId values) {
    return binary(graph, ScalarOp::divide, total(multiply(graph, values, kept)), count);
  };
  const TensorId mean = average(x);
  const TensorId centred = binary(graph, ScalarOp::subtract, cast(graph, x, DataType::f32), mean);
  const TensorId variance = average(unary(graph, ScalarOp::square, centred));
  const TensorId deviation =
      unary(graph, ScalarOp::sqrt, affine(graph, variance, 1, normalization.epsilon));
  const TensorId scaled =
      multiply(graph, centred, binary(graph, ScalarOp::divide, normalization.gamma, deviation));
  return {binary(graph, ScalarOp::add, scaled, normalization.beta), {mean, variance}};
}

/// n / (n - lost), for the n values of a channel in the global batch. Keras 2's fused layer, which
/// serves images and volumes, multiplies its moving variance by that.
float bessel_factor(const Shape& input, const LocalBatch& local_batch, double lost = 1) {
  const auto count =
      static_cast<double>(local_batch.global_size * group_axes(input, 1, input.size() - 1).length);
  return static_cast<float>(count > lost ? count / (count - lost) : 1);
}

LocalBatch batch_for_statistics(const Mode& mode) {
  if (!mode.training) {
    throw InputError(
        "is called with training=True, so a prediction would depend on the rest of its batch.",
        "Drop that argument, with replace: {<its name>: {training: null}}.");
  }
  if (!mode.local_statistics) return mode.local_batch;
  return {mode.local_batch.size, std::max<std::int64_t>(mode.local_batch.size, 1)};
}

Layer batch_normalization_layer(Arguments& arguments) {
  const std::int64_t keras_axis = read_axis(arguments);
  const Config* given_momentum = arguments.find("momentum");
  const double momentum = given_momentum ? given_momentum->number(0, 1) : 0.99;
  const auto epsilon = static_cast<float>(arguments.non_negative("epsilon", 1e-3));
  const bool scale = arguments.boolean("scale", true);
  const bool center = arguments.boolean("center", true);
  const bool fused = arguments.boolean("fused", false);
  const bool unbiased = arguments.boolean("unbiased", false);
  const bool uses_mask = arguments.boolean("uses_mask", true);
  const bool frozen_uses_batch = arguments.choice("frozen_statistics", {"moving", "batch"}) == 1;
  const WeightArguments gamma(arguments, "gamma", Initializer::constant(1));
  const WeightArguments beta(arguments, "beta", Initializer::constant(0));
  const Initializer first_mean =
      read_initializer(arguments, "moving_mean_initializer", Initializer::constant(0));
  const Initializer first_variance =
      read_initializer(arguments, "moving_variance_initializer", Initializer::constant(1));

  return [=](Lowering& lowering, const TensorIds& inputs) {
    Graph& graph = lowering.graph();
    const std::size_t axis = resolve_axis(keras_axis, graph.shape(inputs[0]));
    const std::size_t last = graph.shape(inputs[0]).size() - 1;
    const TensorId x = move_axis(graph, inputs[0], axis, last);
    const Shape channels{graph.spec(x).channels()};
    const Normalization normalization{
        scale ? gamma.declare(lowering, channels) : fill(graph, {channels}, 1),
        center ? beta.declare(lowering, channels) : fill(graph, {channels}, 0), epsilon};
    const Statistics moving{lowering.statistic("moving_mean", channels, first_mean),
                            lowering.statistic("moving_variance", channels, first_variance)};
    if (frozen_uses_batch) lowering.use_batch_statistics();
    if (!lowering.training() || !(lowering.trainable() || frozen_uses_batch)) {
      return move_axis(graph, normalize(graph, x, normalization, moving), last, axis);
    }
    const LocalBatch local_batch = batch_for_statistics(lowering.mode());
    const TensorId mask = uses_mask ? lowering.mask_of(x) : TensorId{};
    auto [y, batch] = mask ? normalize_kept(graph, x, mask, normalization, local_batch)
                           : normalize_by_batch(graph, x, normalization, local_batch);
    if (fused && (last == 3 || last == 4)) {
      batch.variance = affine(graph, batch.variance, bessel_factor(graph.shape(x), local_batch));
    }
    if (unbiased) {
      batch.variance =
          affine(graph, batch.variance, bessel_factor(graph.shape(x), local_batch, 1 + epsilon));
    }
    if (lowering.trainable()) {
      lowering.average_into(moving.mean, batch.mean, momentum);
      lowering.average_into(moving.variance, batch.variance, momentum);
    }
    return move_axis(graph, y, last, axis);
  };
}

const LayerRegistration kBatchNormLayer({"BatchNormalization"}, batch_normalization_layer,
                                        {.keeps_mask = true, .scales = true, .needs_batch = true});

}  // namespace
}  // namespace trainer
