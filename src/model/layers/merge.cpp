// Add, Subtract, Multiply, Average, Maximum and Minimum, element by element. As in Keras, an axis
// of size 1 is repeated, and an input with fewer axes gets new ones right after the batch.

#include "model/layers/merge.h"

#include <algorithm>
#include <array>

#include "graph/operations/arithmetic.h"
#include "graph/operations/elementwise.h"
#include "graph/operations/rearrange.h"
#include "graph/operations/shape.h"
#include "model/layers/common.h"

namespace trainer {
namespace {

TensorIds with_equal_ranks(Graph& graph, const TensorIds& inputs) {
  std::size_t rank = 0;
  for (const TensorId input : inputs) rank = std::max(rank, graph.shape(input).size());
  TensorIds raised;
  std::optional<Shape> common = Shape{};
  for (const TensorId input : inputs) {
    Shape shape = graph.shape(input);
    shape.insert(shape.begin() + 1, rank - shape.size(), 1);
    common = broadcast_shape(*common, shape);
    if (!common) refuse_shapes(graph, inputs, "equal, or 1 where they differ");
    raised.push_back(reshape(graph, input, shape));
  }
  return raised;
}

TensorId combine(Graph& graph, Merge merge, TensorId a, TensorId b) {
  constexpr std::array kKinds{ScalarOp::add, ScalarOp::subtract, ScalarOp::multiply,
                              ScalarOp::add, ScalarOp::maximum,  ScalarOp::minimum};
  const ScalarOp kind = kKinds.at(static_cast<std::size_t>(merge));
  if (kind == ScalarOp::add && graph.shape(a) == graph.shape(b)) return add(graph, a, b);
  return binary(graph, kind, a, b);
}

}  // namespace

TensorId merge_masks(Lowering& lowering, const TensorIds& inputs, bool needs_all) {
  Graph& graph = lowering.graph();
  TensorId merged;
  for (const TensorId input : inputs) {
    const TensorId mask = lowering.mask_of(input);
    if (!mask && !needs_all) return {};
    if (!mask || mask == merged) continue;
    if (merged && graph.shape(mask) != graph.shape(merged)) {
      refuse_shapes(graph, inputs, "equal in their steps, as they are masked");
    }
    merged = merged ? binary(graph, needs_all ? ScalarOp::minimum : ScalarOp::maximum, merged, mask)
                    : mask;
  }
  return merged;
}

Layer merge_layer(Arguments& arguments, Merge merge) {
  const bool needs_all = needs_all_masks(arguments);
  return [=](Lowering& lowering, const TensorIds& inputs) {
    Graph& graph = lowering.graph();
    if (merge == Merge::subtract && inputs.size() != 2) refuse_shapes(graph, inputs, "two");
    TensorIds terms = with_equal_ranks(graph, inputs);
    const Axes order = undo_transposes(graph, terms);
    TensorId y = terms[0];
    for (std::size_t i = 1; i < terms.size(); ++i) y = combine(graph, merge, y, terms[i]);
    if (merge == Merge::average) y = affine(graph, y, 1 / static_cast<float>(terms.size()));
    y = transpose(graph, y, order);

    const TensorId mask = merge_masks(lowering, inputs, needs_all);
    const Shape rows(graph.shape(y).begin(), graph.shape(y).end() - 1);
    if (mask && graph.shape(mask) == rows) lowering.set_mask(y, mask);
    return y;
  };
}

}  // namespace trainer
