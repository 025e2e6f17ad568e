#pragma once

#include "graph/graph.h"

namespace trainer {

/// The rows of table (rows, width) that indices (...) name, as (..., width).
TensorId gather_rows(Graph& graph, TensorId table, TensorId indices, DataType type);

}  // namespace trainer
