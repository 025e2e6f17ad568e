#pragma once

#include "graph/graph.h"

namespace trainer {

/// Exporters and formulas spell SiLU and GELU out, as x times a gate. One operation has a far
/// shorter gradient. This gives a * b by that operation, or null where the product is neither.
TensorId as_gated_activation(Graph& graph, TensorId a, TensorId b);

}  // namespace trainer
