#pragma once

#include "graph/operations/step/update.h"
#include "step/compiler.h"

namespace trainer {

/// A flat buffer, with a row for each aligned block.
TensorId blocks(Graph& graph, Location location, std::size_t bytes);

/// The end of a phase, once its gradients and totals are summed over the ranks: the finite check,
/// the optimizer, the constraints and the running statistics. `rewritten` is that of the lowered
/// model.
void add_update(Graph& graph, const StepTensors& step, const StepCompiler& compiler,
                std::size_t phase, const TensorIds& rewritten, bool has_peers);

}  // namespace trainer
