#pragma once

// Copies that move elements about. Each returns x itself where there is nothing to do.

#include <optional>

#include "graph/graph.h"

namespace trainer {

/// The result's axis a is x's axis order[a]. Transposes in a row become one, or none.
TensorId transpose(Graph& graph, TensorId x, const Axes& order);
TensorId move_axis(Graph& graph, TensorId x, std::size_t from, std::size_t to);

struct Transposed {
  TensorId source;
  Axes order;
};
/// What y is a transpose of, if it is one.
std::optional<Transposed> as_transposed(const Graph& graph, TensorId y);

/// The box of `sizes` that starts at `begin`.
TensorId slice(Graph& graph, TensorId x, const Shape& begin, const Shape& sizes);
/// `count` elements along one axis, `step` apart.
TensorId slice(Graph& graph, TensorId x, std::size_t axis, std::int64_t begin, std::int64_t count,
               std::int64_t step = 1);

/// Zeros round x.
TensorId pad(Graph& graph, TensorId x, const Shape& before, const Shape& after);

struct Padded {
  TensorId source;
  Shape before, after;
};
/// What y is with zeros round it, if it is that.
std::optional<Padded> as_padded(const Graph& graph, TensorId y);

TensorId reverse(Graph& graph, TensorId x, std::size_t axis);

/// Repeats x along its axes of size 1, and along new ones in front.
TensorId broadcast(Graph& graph, TensorId x, const Shape& shape);

}  // namespace trainer
