#include "graph/operations/neural/convolution.h"

#include "graph/backward.h"

namespace trainer {

void Convolution::differentiate(Backward& backward) const {
  ensure(pass != Pass::weight_gradient, "a weight gradient has no gradient");
  Graph& graph = backward.graph();
  const TensorId x = backward.input(0);
  const TensorId w = backward.input(1);
  const TensorId dy = backward.gradient();
  const auto as = [&](Pass other) {
    Convolution gradient = *this;
    gradient.pass = other;
    return gradient;
  };
  // A transposed convolution is the input gradient of a plain one, with x and y in each other's
  // roles.
  const bool is_plain = pass == Pass::forward;
  backward.give(1, graph.add(as(Pass::weight_gradient),
                             is_plain ? TensorIds{x, dy} : TensorIds{dy, x}, graph.spec(w)));
  backward.give(
      0, graph.add(as(is_plain ? Pass::input_gradient : Pass::forward), {dy, w}, graph.spec(x)));
}

TensorId convolve(Graph& graph, TensorId x, TensorId w, const Window& window, std::int64_t groups) {
  const TensorSpec& input = graph.spec(x);
  const Convolution operation{.type = input.type,
                              .batch = input.shape[0],
                              .in_channels = input.channels(),
                              .out_channels = graph.spec(w).channels(),
                              .groups = groups,
                              .window = window};
  ensure(graph.shape(w)[window.size()] * groups == operation.in_channels &&
             operation.out_channels % groups == 0,
         "a convolution's filter matches its channels and groups");
  return graph.add(operation, {x, w},
                   {output_shape(window, operation.batch, operation.out_channels), input.type});
}

TensorId convolve_transposed(Graph& graph, TensorId x, TensorId w, const Window& window,
                             std::int64_t groups) {
  const TensorSpec& input = graph.spec(x);
  const Convolution operation{.pass = Convolution::Pass::input_gradient,
                              .type = input.type,
                              .batch = input.shape[0],
                              .in_channels = graph.shape(w)[window.size()] * groups,
                              .out_channels = input.channels(),
                              .groups = groups,
                              .window = window};
  ensure(output_shape(window, operation.batch, graph.spec(w).channels()) == input.shape,
         "a transposed convolution's window leads back to its input");
  return graph.add(operation, {x, w},
                   {input_shape(window, operation.batch, operation.in_channels), input.type});
}

}  // namespace trainer
