// Dense: y = activation(x kernel + bias)
//
//   x       (batch, ..., features)
//   kernel  (features, units)
//   y       (batch, ..., units)

#include "graph/operations/matmul.h"
#include "model/layers/common.h"

namespace trainer {
namespace {

Layer dense_layer(Arguments& arguments) {
  const std::int64_t units = arguments.require("units").integer(1);
  const WeightArguments kernel = main_weight(arguments, "kernel", Initializer::glorot_uniform());
  const BiasAndActivation epilogue(arguments);

  return [=](Lowering& lowering, const TensorIds& inputs) {
    Graph& graph = lowering.graph();
    const TensorId x = lowering.in_compute_type(inputs[0]);
    require_rank(graph.shape(x), 1, "(..., features)");
    const TensorId w = kernel.declare(lowering, {graph.spec(x).channels(), units});
    return epilogue.apply(lowering, matmul(graph, x, w));
  };
}

const LayerRegistration kDenseLayer({"Dense"}, dense_layer, kKeepsMask);

}  // namespace
}  // namespace trainer
