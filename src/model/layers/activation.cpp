// Activation: y = activation(x), of any shape. Softmax works on the last axis.

#include "model/layers/common.h"

namespace trainer {

Layer activation_layer(Arguments& arguments) {
  const auto activation = NamedActivation::parse(&arguments.require("activation"));
  return [=](Lowering& lowering, const TensorIds& inputs) {
    return activation.apply(lowering.graph(), lowering.in_compute_type(inputs[0]));
  };
}

}  // namespace trainer
