// Flatten: (batch, ...) to (batch, features), in memory order.

#include "graph/operations/shape.h"
#include "model/layers/common.h"

namespace trainer {

Layer flatten_layer(Arguments& arguments) {
  require_channels_last(arguments);
  return [](Lowering& lowering, const TensorIds& inputs) {
    const Shape& input = lowering.graph().shape(inputs[0]);
    return reshape(lowering.graph(), inputs[0], {input[0], element_count(without_batch(input))});
  };
}

}  // namespace trainer
