// The two scaling layers of keras.applications.
//
// LayerScale        y = x * gamma, with one weight for each channel, as in ConvNeXt.
// CustomScaleLayer  y = x1 + x2 * scale, as in Inception-ResNet.

#include "graph/operations/arithmetic.h"
#include "model/layers/common.h"

namespace trainer {
namespace {

Layer layer_scale_layer(Arguments& arguments) {
  const Initializer first = Initializer::constant(arguments.require("init_values").number());
  const std::int64_t channels = arguments.require("projection_dim").integer(1);

  return [=](Lowering& lowering, const TensorIds& inputs) {
    Graph& graph = lowering.graph();
    require_rank(graph.shape(inputs[0]), 1, "(..., channels)");
    if (graph.spec(inputs[0]).channels() != channels) {
      throw InputError("has a projection_dim that is not the number of its channels.",
                       "Set it to " + std::to_string(graph.spec(inputs[0]).channels()) + ".");
    }
    return multiply(graph, inputs[0], lowering.weight("gamma", {channels}, first));
  };
}

Layer scaled_sum_layer(Arguments& arguments) {
  const auto scale = static_cast<float>(arguments.require("scale").number());
  return [=](Lowering& lowering, const TensorIds& inputs) {
    Graph& graph = lowering.graph();
    if (inputs.size() != 2 || graph.shape(inputs[0]) != graph.shape(inputs[1])) {
      refuse_shapes(graph, inputs, "two, and equal");
    }
    return add(graph, inputs[0], inputs[1], 1, scale);
  };
}

const LayerRegistration kLayerScaleLayer({"LayerScale"}, layer_scale_layer);
const LayerRegistration kCustomScaleLayer({"CustomScaleLayer"}, scaled_sum_layer, {},
                                          Arity::several);

}  // namespace
}  // namespace trainer
