// Weight: a variable by itself, such as a class token or a position embedding. It has no inputs.
//
//   value  (shape...)
//   y      (batch, shape...), the same for each sample

#include "graph/operations/shape.h"
#include "model/layers/common.h"

namespace trainer {
namespace {

Layer weight_layer(Arguments& arguments) {
  const Config& given = arguments.require("shape");
  const Shape shape = read_shape(given);
  if (shape.empty() || std::ranges::count(shape, kFree) > 0) given.refuse("a list of sizes");
  const WeightArguments value = main_weight(arguments, "value", Initializer::constant(0));

  return [=](Lowering& lowering, const TensorIds& /*inputs*/) {
    return lowering.share(
        reshape(lowering.graph(), value.declare(lowering, shape), with_batch(1, shape)));
  };
}

const LayerRegistration kWeightLayer({"Weight"}, weight_layer, {.is_source = true}, Arity::any);

}  // namespace
}  // namespace trainer
