#pragma once

// For sequences (batch, steps, width) with a mask (batch, steps) that is zero where a step is to be
// skipped.

#include "graph/graph.h"

namespace trainer {

/// Moves each sequence's kept steps to its front. Zeros follow them.
TensorId pack_steps(Graph& graph, TensorId x, TensorId mask);

/// Moves them back. A skipped step is zero, or with `repeats` the last kept one, if there is any.
TensorId unpack_steps(Graph& graph, TensorId packed, TensorId mask, bool repeats);

/// (batch, width)
TensorId last_step(Graph& graph, TensorId x);

}  // namespace trainer
