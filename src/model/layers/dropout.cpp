// Dropout: in training, each element becomes 0 with probability `rate`, and the others are divided
// by 1 - rate. Otherwise y = x.

#include "graph/operations/dropout.h"

#include "model/layers/registry.h"

namespace trainer {

Layer dropout_layer(Arguments& arguments) {
  const auto rate = static_cast<float>(arguments.require("rate").fraction());
  return [=](Lowering& lowering, const TensorIds& inputs) {
    if (!lowering.mode().training || rate == 0) return inputs[0];
    return dropout(lowering.graph(), inputs[0], lowering.step_input(), rate,
                   lowering.next_random_stream());
  };
}

}  // namespace trainer
