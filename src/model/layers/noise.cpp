// Outside training, y = x for all of these.
//
// Dropout          each element becomes 0 with probability `rate`, and the others are divided by
//                  1 - rate. Along the axes where `noise_shape` has a 1, all share one draw.
// SpatialDropout   the same for whole channels.
// GaussianNoise    adds normal noise of deviation `stddev`.
// GaussianDropout  multiplies by normal noise round 1, of variance rate / (1 - rate).

#include <cmath>

#include "graph/operations/arithmetic.h"
#include "graph/operations/elementwise.h"
#include "model/layers/common.h"

namespace trainer {
namespace {

/// The job's seed decides all draws, so a layer's own `seed` is only accepted.
float read_rate(Arguments& arguments) {
  arguments.find("seed");
  return static_cast<float>(arguments.require("rate").fraction());
}

TensorId drop_shared(Lowering& lowering, TensorId x, const Shape& draws, float rate) {
  Graph& graph = lowering.graph();
  const TensorId y = multiply(graph, x, lowering.dropout(fill(graph, {draws}, 1), rate));
  lowering.set_mask(y, lowering.mask_of(x));
  return y;
}

/// kFree stands for the input's size.
Shape read_noise_shape(Arguments& arguments) {
  const Config* given = arguments.find("noise_shape");
  Shape shape = given ? read_shape(*given) : Shape{};
  if (!shape.empty() && shape[0] == 1) {
    given->refuse("a shape that starts with null", "Each sample has draws of its own.");
  }
  return shape;
}

Shape draws_for(const Shape& noise_shape, const Shape& input) {
  Shape draws = input;
  bool fits = noise_shape.size() == input.size();
  for (std::size_t a = 1; fits && a < input.size(); ++a) {
    if (noise_shape[a] == 1) draws[a] = 1;
    fits = noise_shape[a] == kFree || noise_shape[a] == draws[a];
  }
  if (fits) return draws;
  throw InputError("has a noise_shape that does not fit " + to_string(without_batch(input)) + ".",
                   "Give null for the batch, and then 1 or null for each axis.");
}

Layer dropout_layer(Arguments& arguments) {
  const float rate = read_rate(arguments);
  const Shape noise_shape = read_noise_shape(arguments);
  return [=](Lowering& lowering, const TensorIds& inputs) {
    const Shape& input = lowering.graph().shape(inputs[0]);
    const Shape draws = noise_shape.empty() ? input : draws_for(noise_shape, input);
    if (!lowering.training() || rate == 0) return inputs[0];
    if (draws != input) return drop_shared(lowering, inputs[0], draws, rate);
    return before_transpose(lowering.graph(), inputs[0],
                            [&](TensorId x) { return lowering.dropout(x, rate); });
  };
}

Layer spatial_dropout_layer(Arguments& arguments, std::size_t rank) {
  const float rate = read_rate(arguments);
  const DataFormat format(arguments);
  return [=](Lowering& lowering, const TensorIds& inputs) {
    Graph& graph = lowering.graph();
    const TensorId x = format.enter(graph, inputs[0], rank);
    if (!lowering.training() || rate == 0) return inputs[0];
    const Shape draws = sizes_along(graph.shape(x), {0, rank + 1});
    return format.leave(graph, drop_shared(lowering, x, draws, rate));
  };
}

/// A dropped value becomes SELU's lower limit, and the mean and the variance are then restored.
Layer alpha_dropout_layer(Arguments& arguments) {
  constexpr float kLimit = -1.7580993408473766F;
  const float rate = read_rate(arguments);
  const Shape noise_shape = read_noise_shape(arguments);
  return [=](Lowering& lowering, const TensorIds& inputs) {
    Graph& graph = lowering.graph();
    const Shape& input = graph.shape(inputs[0]);
    const Shape draws = noise_shape.empty() ? input : draws_for(noise_shape, input);
    if (!lowering.training() || rate == 0) return inputs[0];
    const TensorId dropped =
        drop_shared(lowering, affine(graph, inputs[0], 1, -kLimit), draws, rate);
    const float gain = 1 / std::sqrt((1 - rate) * (1 + rate * kLimit * kLimit));
    return affine(graph, dropped, gain * (1 - rate), gain * kLimit * (1 - rate));
  };
}

Layer stochastic_depth_layer(Arguments& arguments) {
  const auto rate = static_cast<float>(arguments.require("drop_path_rate").fraction());
  return [=](Lowering& lowering, const TensorIds& inputs) {
    if (!lowering.training() || rate == 0) return inputs[0];
    return drop_shared(lowering, inputs[0], sizes_along(lowering.graph().shape(inputs[0]), {0}),
                       rate);
  };
}

Layer gaussian_noise_layer(Arguments& arguments) {
  const auto deviation = static_cast<float>(arguments.require("stddev").number(0));
  arguments.find("seed");
  return [=](Lowering& lowering, const TensorIds& inputs) {
    if (!lowering.training() || deviation == 0) return inputs[0];
    Graph& graph = lowering.graph();
    return add(graph, inputs[0], lowering.noise(graph.spec(inputs[0])), 1, deviation);
  };
}

Layer gaussian_dropout_layer(Arguments& arguments) {
  const float rate = read_rate(arguments);
  return [=](Lowering& lowering, const TensorIds& inputs) {
    if (!lowering.training() || rate == 0) return inputs[0];
    Graph& graph = lowering.graph();
    const TensorId noise = lowering.noise(graph.spec(inputs[0]));
    return multiply(graph, inputs[0], affine(graph, noise, std::sqrt(rate / (1 - rate)), 1));
  };
}

const LayerRegistration kDropoutLayer({"Dropout"}, dropout_layer, kDraws);
const LayerRegistration kSpatialDropoutLayer("SpatialDropout{}D", spatial_dropout_layer,
                                             {.needs_batch = true});
const LayerRegistration kAlphaDropoutLayer({"AlphaDropout"}, alpha_dropout_layer, kDraws);
const LayerRegistration kStochasticDepthLayer({"StochasticDepth"}, stochastic_depth_layer, kDraws);
const LayerRegistration kGaussianNoiseLayer({"GaussianNoise"}, gaussian_noise_layer, kDraws);
const LayerRegistration kGaussianDropoutLayer({"GaussianDropout"}, gaussian_dropout_layer, kDraws);

}  // namespace
}  // namespace trainer
