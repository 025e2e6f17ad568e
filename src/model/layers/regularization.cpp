// ActivityRegularization  adds l1 * sum(|x|) + l2 * sum(x^2) to each sample's loss.
// SpectralNormalization   divides the kernel of its `layer` by its largest singular value before
//                         each training step. As in Keras, the kernel itself is changed, so nothing
//                         is left to do in prediction.

#include "graph/operations/arithmetic.h"
#include "graph/operations/reduction.h"
#include "graph/operations/shape.h"
#include "model/layers/common.h"

namespace trainer {
namespace {

Layer activity_regularization_layer(Arguments& arguments) {
  const Regularizer regularizer{static_cast<float>(arguments.non_negative("l1", 0)),
                                static_cast<float>(arguments.non_negative("l2", 0))};
  return [=](Lowering& lowering, const TensorIds& inputs) {
    lowering.penalize(inputs[0], regularizer);
    return inputs[0];
  };
}

struct PowerIteration {
  TensorId vector;  ///< (1, columns)
  TensorId singular_value;
};

/// With sums and not products, which a GPU would round to TF32.
PowerIteration iterate(Graph& graph, TensorId matrix, TensorId u, std::int64_t iterations) {
  TensorId image;
  for (std::int64_t i = 0; i < iterations; ++i) {
    const TensorId v =
        to_unit_length(graph, reduce(graph, Reduction::sum, multiply(graph, matrix, u), {1}), {0});
    image = reduce(graph, Reduction::sum, multiply(graph, matrix, v), {0});
    u = to_unit_length(graph, image, {1});
  }
  return {u, reshape(graph, reduce(graph, Reduction::sum, multiply(graph, image, u), {1}), {})};
}

Layer spectral_normalization_layer(Arguments& arguments) {
  Arguments inner(arguments.require("layer"), "layer");
  const LayerType& type = find_layer_type(inner);
  if (!type.name.starts_with("Conv") && !type.name.starts_with("Depthwise") &&
      !is_among(type.name, {"Dense", "EinsumDense", "Embedding"})) {
    arguments.require("layer").refuse("a dense, convolution or embedding layer");
  }
  const Layer layer = type.build(inner);
  inner.find("name");
  if (!inner.boolean("trainable", true) && arguments.boolean("trainable", true)) {
    inner.require("trainable").refuse("left out", "Freeze the whole SpectralNormalization layer.");
  }
  inner.finish();
  const std::int64_t iterations = arguments.find("power_iterations")
                                      ? arguments.require("power_iterations").integer(1, 100)
                                      : 1;
  const Initializer first{Initializer::Distribution::truncated_normal, Initializer::Fan::none, 0,
                          3e-4};

  return [=](Lowering& lowering, const TensorIds& inputs) {
    Graph& graph = lowering.graph();
    lowering.rewrite_next_weight([&](TensorId kernel) {
      const std::int64_t columns = graph.spec(kernel).channels();
      const auto [state, u] = lowering.state("vector_u", {1, columns}, first);
      if (!lowering.training()) return kernel;
      const TensorId fixed = stop_gradient(graph, kernel);
      const auto [next_u, sigma] =
          iterate(graph, reshape(graph, fixed, {graph.spec(kernel).count() / columns, columns}), u,
                  iterations);
      // A kernel of zeros stays as it is.
      const TensorId is_sound = binary(graph, ScalarOp::greater, sigma, 0.0F);
      lowering.average_into(state, where(graph, is_sound, next_u, u), 0);
      const TensorId divisor = where(graph, is_sound, sigma, constant(graph, 1));
      // The gradient is taken at the new kernel, and reaches the variable as it is.
      return add(graph, add(graph, kernel, fixed, 1, -1),
                 binary(graph, ScalarOp::divide, fixed, divisor));
    });
    const TensorId y = layer(lowering, inputs).tensors[0];
    lowering.rewrite_next_weight(nullptr);
    if (type.traits.keeps_mask) lowering.set_mask(y, lowering.mask_of(inputs[0]));
    return y;
  };
}

const LayerRegistration kActivityRegularizationLayer({"ActivityRegularization"},
                                                     activity_regularization_layer,
                                                     {.keeps_mask = true, .needs_batch = true});
const LayerRegistration kSpectralNormalizationLayer({"SpectralNormalization"},
                                                    spectral_normalization_layer);

}  // namespace
}  // namespace trainer
