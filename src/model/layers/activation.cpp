// Activation: y = activation(x), of any shape.
// ReLU:       x up to max_value; at or below the threshold, negative_slope * (x - threshold).
// LeakyReLU:  x above zero, else negative_slope * x. PReLU learns that slope, as `alpha`.
// ELU:        x above zero, else alpha * (e^x - 1).
// Softmax:    over one axis, by default the last.

#include "graph/operations/arithmetic.h"
#include "graph/operations/elementwise.h"
#include "graph/operations/rearrange.h"
#include "model/layers/common.h"

namespace trainer {
namespace {

Layer named(const NamedActivation& activation) {
  return [=](Lowering& lowering, const TensorIds& inputs) {
    const auto apply = [&](TensorId x) {
      return activation.apply(lowering.graph(), lowering.in_compute_type(x));
    };
    return activation.gives_probabilities() ? apply(inputs[0])
                                            : before_transpose(lowering.graph(), inputs[0], apply);
  };
}

Layer activation_layer(Arguments& arguments) {
  return named(NamedActivation::parse(&arguments.require("activation")));
}

Layer rectifier_layer(Arguments& arguments) {
  return named(NamedActivation::from_layer(arguments));
}

Layer prelu_layer(Arguments& arguments) {
  const WeightArguments alpha(arguments, "alpha", Initializer::constant(0));
  const Shape shared_axes = read_axes(arguments, "shared_axes", {});
  return [=](Lowering& lowering, const TensorIds& inputs) {
    Graph& graph = lowering.graph();
    const TensorId x = lowering.in_compute_type(inputs[0]);
    require_rank(graph.shape(x), 1, "(..., features)");
    Shape shape = graph.shape(x);
    for (const std::size_t axis : resolve_axes(shared_axes, shape)) shape[axis] = 1;
    const TensorId below = activate(graph, affine(graph, x, -1), ScalarOp::relu);
    const TensorId leak = multiply(graph, below, alpha.declare(lowering, without_batch(shape)));
    return add(graph, activate(graph, x, ScalarOp::relu), leak, 1, -1);
  };
}

Layer softmax_layer(Arguments& arguments) {
  const std::int64_t keras_axis = read_axis(arguments);
  return [=](Lowering& lowering, const TensorIds& inputs) {
    Graph& graph = lowering.graph();
    const std::size_t axis = resolve_axis(keras_axis, graph.shape(inputs[0]));
    const std::size_t last = graph.shape(inputs[0]).size() - 1;
    const NamedActivation activation{.then = softmax, .is_softmax = true};
    const TensorId x = lowering.in_compute_type(move_axis(graph, inputs[0], axis, last));
    return move_axis(graph, activation.apply(graph, x), last, axis);
  };
}

const LayerRegistration kActivationLayer({"Activation"}, activation_layer, kKeepsMask);
const LayerRegistration kRectifierLayer({"ELU", "LeakyReLU", "ReLU"}, rectifier_layer, kKeepsMask);
const LayerRegistration kPReLULayer({"PReLU"}, prelu_layer, kKeepsMask);
const LayerRegistration kSoftmaxLayer({"Softmax"}, softmax_layer, kKeepsMask);

}  // namespace
}  // namespace trainer
