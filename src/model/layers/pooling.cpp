// MaxPooling and AveragePooling: the maximum or mean of each window, for each channel. Padding
// takes no part in either. The global forms have one window, over all of space.
//
//   x  (batch, space..., channels)
//   y  (batch, space..., channels); for the global forms (batch, channels)

#include "graph/operations/pooling.h"

#include "graph/operations/shape.h"
#include "model/layers/common.h"

namespace trainer {
namespace {

TensorId apply(Graph& graph, Pool pool, TensorId x, const Window& window) {
  return pool == Pool::max ? max_pool(graph, x, window) : average_pool(graph, x, window);
}

}  // namespace

Layer pooling_layer(Arguments& arguments, std::size_t rank, Pool pool) {
  const Shape size = read_sizes(arguments, "pool_size", Shape(rank, 2));
  const Shape strides = read_sizes(arguments, "strides", size);
  const Padding padding = read_padding(arguments);
  require_channels_last(arguments);

  return [=](Lowering& lowering, const TensorIds& inputs) {
    Graph& graph = lowering.graph();
    const Shape& input = graph.shape(inputs[0]);
    require_spatial_rank(input, rank);
    return apply(graph, pool, inputs[0], slide(input, size, strides, Shape(rank, 1), padding));
  };
}

Layer global_pooling_layer(Arguments& arguments, std::size_t rank, Pool pool) {
  const bool keep_dimensions = arguments.boolean("keepdims", false);
  require_channels_last(arguments);

  return [=](Lowering& lowering, const TensorIds& inputs) {
    Graph& graph = lowering.graph();
    const Shape& input = graph.shape(inputs[0]);
    require_spatial_rank(input, rank);
    const Shape space(input.begin() + 1, input.end() - 1);
    const TensorId y =
        apply(graph, pool, inputs[0], slide(input, space, space, Shape(rank, 1), Padding::valid));
    return keep_dimensions ? y : reshape(graph, y, {input.front(), input.back()});
  };
}

}  // namespace trainer
