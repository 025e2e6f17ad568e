#pragma once

#include "graph/fusion.h"

namespace trainer {

/// Sums, biases, ReLUs and their gradients become the epilogue of the operation before them, and a
/// bias's gradient comes with its kernel's.
Graph with_epilogues(const Graph& graph, const FusionTarget& target);

/// All other element-wise operations and reductions become fused groups.
Graph with_fused_groups(const Graph& graph);

}  // namespace trainer
