// Concatenate: the inputs side by side along one axis, by default the channels.

#include "graph/operations/shape.h"
#include "model/layers/common.h"

namespace trainer {

Layer concatenate_layer(Arguments& arguments) {
  const std::int64_t keras_axis = arguments.integer("axis", -1, -Config::kLargestInteger);
  return [=](Lowering& lowering, const TensorIds& inputs) {
    Graph& graph = lowering.graph();
    const Shape& first = graph.shape(inputs[0]);
    const std::size_t axis = resolve_axis(keras_axis, first);
    for (const TensorId input : inputs) {
      Shape shape = graph.shape(input);
      if (shape.size() == first.size()) shape[axis] = first[axis];
      if (shape != first) {
        refuse_shapes(graph, inputs, "equal except on axis " + std::to_string(keras_axis));
      }
    }
    return concatenate(graph, inputs, axis);
  };
}

}  // namespace trainer
