// Concatenate: the inputs side by side along one axis, by default the channels.

#include <algorithm>

#include "graph/operations/elementwise.h"
#include "graph/operations/rearrange.h"
#include "graph/operations/shape.h"
#include "model/layers/common.h"

namespace trainer {
namespace {

/// For inputs that are joined along their steps.
TensorId concatenate_masks(Lowering& lowering, const TensorIds& inputs, std::size_t axis) {
  Graph& graph = lowering.graph();
  const auto is_masked = [&](TensorId input) { return static_cast<bool>(lowering.mask_of(input)); };
  if (std::ranges::none_of(inputs, is_masked)) return {};
  TensorIds masks;
  for (const TensorId input : inputs) {
    const Shape rows(graph.shape(input).begin(), graph.shape(input).end() - 1);
    masks.push_back(is_masked(input) ? lowering.mask_of(input) : fill(graph, {rows}, 1));
  }
  return concatenate(graph, masks, axis);
}

Layer concatenate_layer(Arguments& arguments) {
  const std::int64_t keras_axis = read_axis(arguments);
  const bool needs_all = needs_all_masks(arguments);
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
    TensorIds parts = inputs;
    const Axes order = undo_transposes(graph, parts);
    const TensorId y = transpose(graph, concatenate(graph, parts, order[axis]), order);
    lowering.set_mask(y, axis + 1 == first.size() ? merge_masks(lowering, inputs, needs_all)
                                                  : concatenate_masks(lowering, inputs, axis));
    return y;
  };
}

const LayerRegistration kConcatenateLayer({"Concatenate"}, concatenate_layer, {}, Arity::several);

}  // namespace
}  // namespace trainer
