#pragma once

#include "graph/graph.h"

namespace trainer {

/// The same results in fewer passes over memory. Sums, biases, ReLUs and their gradients become the
/// ending of the operation before them, and a bias's gradient comes with its kernel's. Call it on
/// the whole graph: a fused node cannot be differentiated.
Graph fuse(Graph graph);

}  // namespace trainer
