#pragma once

#include "graph/graph.h"

namespace trainer {

/// A view: nothing is copied.
TensorId reshape(Graph& graph, TensorId x, const Shape& shape);

/// The parts must agree on every other axis. The result has the first one's type.
TensorId concatenate(Graph& graph, const TensorIds& parts, std::size_t axis);

}  // namespace trainer
