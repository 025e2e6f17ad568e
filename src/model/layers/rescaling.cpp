// Rescaling: y = x * scale + offset

#include "graph/operations/elementwise.h"
#include "model/layers/registry.h"

namespace trainer {

Layer rescaling_layer(Arguments& arguments) {
  const auto scale = static_cast<float>(arguments.require("scale").number());
  const auto offset = static_cast<float>(arguments.number("offset", 0));
  return [=](Lowering& lowering, const TensorIds& inputs) {
    return affine(lowering.graph(), inputs[0], scale, offset);
  };
}

}  // namespace trainer
