#pragma once

#include "graph/graph.h"

namespace trainer {

/// A view: nothing is copied.
TensorId reshape(Graph& graph, TensorId x, const Shape& shape);

/// A view through which no gradient flows.
TensorId stop_gradient(Graph& graph, TensorId x);

/// Equal parts along an axis, which they keep.
TensorIds split(Graph& graph, TensorId x, std::size_t axis, std::int64_t parts);

/// The parts must agree on every other axis. The result has the first one's type.
TensorId concatenate(Graph& graph, const TensorIds& parts, std::size_t axis);

/// The parts that y joins along its last axis. Empty where y came about otherwise.
TensorIds channel_parts(const Graph& graph, TensorId y);

}  // namespace trainer
