#include "model/layers/data_format.h"

#include <fmt/format.h>

#include <array>

#include "graph/operations/rearrange.h"

namespace trainer {

TensorId DataFormat::enter(Graph& graph, TensorId x, std::size_t rank) const {
  const Shape& input = graph.shape(x);
  if (input.size() == rank + 2) return channels_first_ ? move_axis(graph, x, 1, rank + 1) : x;
  constexpr std::array kAxes{"steps", "height, width", "depth, height, width"};
  const std::string axes = kAxes.at(rank - 1);
  throw InputError(fmt::format("needs samples of shape ({}), but gets {}.",
                               channels_first_ ? "channels, " + axes : axes + ", channels",
                               to_string(without_batch(input))),
                   input.size() == rank + 1 && !channels_first_
                       ? "If the channel axis is missing, end the Input's shape with a 1."
                       : "Check the Input's shape and the layers before this one.");
}

TensorId DataFormat::leave(Graph& graph, TensorId y) const {
  return channels_first_ ? move_axis(graph, y, graph.shape(y).size() - 1, 1) : y;
}

Axes undo_transposes(const Graph& graph, TensorIds& tensors) {
  const std::optional<Transposed> first = as_transposed(graph, tensors[0]);
  TensorIds sources;
  for (const TensorId tensor : tensors) {
    const std::optional<Transposed> transposed = as_transposed(graph, tensor);
    if (!first || !transposed || transposed->order != first->order || first->order[0] != 0) {
      return axes_between(0, graph.shape(tensors[0]).size());
    }
    sources.push_back(transposed->source);
  }
  tensors = sources;
  return first->order;
}

TensorId before_transpose(Graph& graph, TensorId x,
                          const std::function<TensorId(TensorId)>& apply) {
  TensorIds source{x};
  const Axes order = undo_transposes(graph, source);
  return transpose(graph, apply(source[0]), order);
}

}  // namespace trainer
