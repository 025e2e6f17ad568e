#include "graph/operations/convolution.h"

#include "graph/backward.h"

namespace trainer {

void Convolution::differentiate(Backward& backward) const {
  ensure(pass == Pass::forward, "only a forward convolution has a gradient");
  Graph& graph = backward.graph();
  const TensorId x = backward.input(0);
  const TensorId w = backward.input(1);
  const TensorId dy = backward.gradient();
  const auto as = [&](Pass other) {
    Convolution gradient = *this;
    gradient.pass = other;
    return gradient;
  };
  backward.give(1, graph.add(as(Pass::weight_gradient), {x, dy}, graph.spec(w)));
  backward.give(0, graph.add(as(Pass::input_gradient), {dy, w}, graph.spec(x)));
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

}  // namespace trainer
