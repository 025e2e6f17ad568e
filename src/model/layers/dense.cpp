// Dense: y = activation(x kernel + bias)
//
//   x       (batch, ..., features)
//   kernel  (features, units)
//   y       (batch, ..., units)

#include "graph/operations/matmul.h"
#include "model/layers/common.h"

namespace trainer {

Layer dense_layer(Arguments& arguments) {
  const std::int64_t units = arguments.require("units").integer(1);
  const WeightArguments kernel(arguments, "kernel", Initializer::glorot_uniform());
  const BiasAndActivation ending(arguments);
  const bool is_constant = arguments.boolean("constant", false);

  return [=](Lowering& lowering, const TensorIds& inputs) {
    Graph& graph = lowering.graph();
    const TensorId x = lowering.in_compute_type(inputs[0]);
    require_rank(graph.shape(x), 1, "(..., features)");
    const Shape shape{graph.spec(x).channels(), units};
    const TensorId w = is_constant ? lowering.stored(kernel.name, shape, kernel.initializer)
                                   : kernel.declare(lowering, shape);
    return ending.apply(lowering, matmul(graph, x, w));
  };
}

}  // namespace trainer
