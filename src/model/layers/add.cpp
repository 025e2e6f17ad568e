// Add: the sum of inputs of one shape.

#include "graph/operations/elementwise.h"
#include "model/layers/common.h"

namespace trainer {

Layer add_layer(Arguments& /*arguments*/) {
  return [](Lowering& lowering, const TensorIds& inputs) {
    Graph& graph = lowering.graph();
    TensorId sum = inputs[0];
    for (std::size_t i = 1; i < inputs.size(); ++i) {
      if (graph.shape(inputs[i]) != graph.shape(sum)) refuse_shapes(graph, inputs, "equal");
      sum = add(graph, sum, inputs[i]);
    }
    return sum;
  };
}

}  // namespace trainer
