#pragma once

#include "graph/graph.h"

namespace trainer {

/// How often each of 0 .. bins - 1 occurs among the values; others are left out. The weights are
/// optional, and each serves an equal run of values, such as a row. It has no gradient.
TensorId bincount(Graph& graph, TensorId values, TensorId weights, std::int64_t bins);

}  // namespace trainer
