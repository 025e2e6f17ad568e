// Conv1D, Conv2D, Conv3D: y = activation(correlate(x, kernel) + bias)
//
//   x       (batch, space..., channels)
//   kernel  (kernel_size..., channels / groups, filters)
//   y       (batch, space..., filters)

#include "graph/operations/convolution.h"

#include <fmt/format.h>

#include "model/layers/common.h"

namespace trainer {

Layer convolution_layer(Arguments& arguments, std::size_t rank) {
  const std::int64_t filters = arguments.require("filters").integer(1);
  const Shape size = read_sizes(arguments.require("kernel_size"), rank);
  const Shape strides = read_sizes(arguments, "strides", Shape(rank, 1));
  const Shape dilation = read_sizes(arguments, "dilation_rate", Shape(rank, 1));
  const Padding padding = read_padding(arguments);
  const std::int64_t groups = arguments.integer("groups", 1, 1);
  const WeightArguments kernel(arguments, "kernel", Initializer::glorot_uniform());
  const BiasAndActivation ending(arguments);
  require_channels_last(arguments);

  return [=](Lowering& lowering, const TensorIds& inputs) {
    Graph& graph = lowering.graph();
    const TensorId x = lowering.in_compute_type(inputs[0]);
    const Shape& input = graph.shape(x);
    require_spatial_rank(input, rank);
    if (input.back() % groups != 0 || filters % groups != 0) {
      throw InputError(
          fmt::format("has {} groups, {} and {}.", groups, counted(input.back(), "input channel"),
                      counted(filters, "filter")),
          "Choose a number of groups that divides both.");
    }
    Shape kernel_shape = size;
    kernel_shape.push_back(input.back() / groups);
    kernel_shape.push_back(filters);
    const Window window = slide(input, size, strides, dilation, padding);
    const TensorId w = kernel.declare(lowering, kernel_shape);
    return ending.apply(lowering, convolve(graph, x, w, window, groups));
  };
}

}  // namespace trainer
