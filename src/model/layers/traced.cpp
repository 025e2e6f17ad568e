// What traced Python code needs beside formulas.
//
//   InTrainPhase  its first input in training, and its second in prediction
//   WithMask      its first input, with the second as its mask

#include <fmt/format.h>

#include "graph/operations/elementwise.h"
#include "model/layers/registry.h"

namespace trainer {
namespace {

void require_pair(const TensorIds& inputs) {
  if (inputs.size() != 2) throw InputError("takes two inputs.", "Name two in its 'inputs'.");
}

Layer in_train_phase_layer(Arguments& /*arguments*/) {
  return [](Lowering& lowering, const TensorIds& inputs) {
    require_pair(inputs);
    if (lowering.graph().shape(inputs[0]) != lowering.graph().shape(inputs[1])) {
      throw InputError("has inputs of different shapes.", "Give both the same.");
    }
    return inputs[lowering.training() ? 0 : 1];
  };
}

Layer with_mask_layer(Arguments& /*arguments*/) {
  return [](Lowering& lowering, const TensorIds& inputs) {
    require_pair(inputs);
    Graph& graph = lowering.graph();
    const Shape shape = graph.shape(inputs[0]);
    if (graph.shape(inputs[1]) != Shape(shape.begin(), shape.end() - 1)) {
      throw InputError(fmt::format("has a mask of shape {}, for values of shape {}.",
                                   to_string(without_batch(graph.shape(inputs[1]))),
                                   to_string(without_batch(shape))),
                       "A mask has the shape of its values without their last axis.");
    }
    // A copy, as other readers of the input must not get this mask.
    const TensorId y = unary(graph, ScalarOp::copy, inputs[0]);
    lowering.set_mask(y, binary(graph, ScalarOp::not_equal, stop_gradient(graph, inputs[1]), 0.0F));
    return y;
  };
}

const LayerRegistration kInTrainPhaseLayer({"InTrainPhase"}, in_train_phase_layer, kKeepsMask,
                                           Arity::several);
const LayerRegistration kWithMaskLayer({"WithMask"}, with_mask_layer, {}, Arity::several);

}  // namespace
}  // namespace trainer
