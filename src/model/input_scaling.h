#pragma once

#include "graph/graph.h"

namespace trainer {

/// Whether the graph's first arithmetic on an input is made for values such as 0 to 255: it divides
/// them by a large number, or subtracts a large mean. It does not matter which layers spell that.
bool takes_raw_values(const Graph& graph, TensorId input);

}  // namespace trainer
