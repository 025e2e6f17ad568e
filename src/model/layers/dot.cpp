// Dot: for each sample, the sum of products along one axis of each of two inputs. With
// `normalize`, both have unit length along it first, which gives the cosine.
//
//   y  (batch, the first input's other axes..., the second's...), or (batch, 1)

#include "graph/operations/arithmetic.h"
#include "graph/operations/einsum.h"
#include "graph/operations/elementwise.h"
#include "graph/operations/rearrange.h"
#include "graph/operations/reduction.h"
#include "graph/operations/shape.h"
#include "model/layers/common.h"

namespace trainer {
namespace {

Layer dot_layer(Arguments& arguments) {
  const Config& given = arguments.require("axes");
  const Shape axes = read_axes(arguments, "axes", {});
  if (axes.empty() || axes.size() > 2) given.refuse("one axis, or one for each input");
  const bool normalizes = arguments.boolean("normalize", false);

  return [=](Lowering& lowering, const TensorIds& inputs) {
    Graph& graph = lowering.graph();
    if (inputs.size() != 2) refuse_shapes(graph, inputs, "two");
    Shape result{graph.shape(inputs[0])[0]};
    // As (batch, summed, others).
    const auto arranged = [&](TensorId x, std::int64_t keras_axis) {
      x = cast(graph, move_axis(graph, x, resolve_axis(keras_axis, graph.shape(x)), 1),
               DataType::f32);
      if (normalizes) x = to_unit_length(graph, x, {1});
      const Shape& shape = graph.shape(x);
      result.insert(result.end(), shape.begin() + 2, shape.end());
      return reshape(graph, x, {shape[0], shape[1], group_axes(shape, 1, 2).inner});
    };
    const TensorId a = arranged(inputs[0], axes.front());
    const TensorId b = arranged(inputs[1], axes.back());
    if (graph.shape(a)[1] != graph.shape(b)[1]) {
      refuse_shapes(graph, inputs, "equal on the axes that are summed");
    }
    if (result.size() == 1) result.push_back(1);
    const bool has_vector = graph.shape(a)[2] == 1 || graph.shape(b)[2] == 1;
    return reshape(graph,
                   has_vector ? reduce(graph, Reduction::sum, multiply(graph, a, b), {1})
                              : einsum(graph, "bsi,bsj->bij", {a, b}),
                   result);
  };
}

const LayerRegistration kDotLayer({"Dot"}, dot_layer, {}, Arity::several);

}  // namespace
}  // namespace trainer
