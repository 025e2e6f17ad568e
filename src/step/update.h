#pragma once

#include "graph/operations/step/update.h"
#include "step/steps.h"

namespace trainer {

/// A flat buffer, with a row for each aligned block.
TensorId blocks(Graph& graph, Location location, std::size_t bytes);

/// The end of a training step, once its gradients and totals are summed over all ranks: the finite
/// check, the optimizer and the moving statistics.
void add_update(Graph& graph, const StepTensors& step, const StepRecipe& recipe);

}  // namespace trainer
