#pragma once

#include "step/step_graphs.h"
#include "step/steps.h"

namespace trainer {

/// A training step that takes at most `micro_batch` samples at a time and adds up their gradients.
/// Only the last run talks to other ranks and updates the weights.
///
/// Where a loss divides by a count that depends on the data, such as of pixels that are not
/// ignored, the first micro-batch must already know it. With `counts_first`, earlier runs count.
/// All ranks must agree on that, even those that take their share at once.
StepGraphs training_graphs(const StepRecipe& recipe, const BatchLayout& layout,
                           const LocalBatch& local_batch, std::int64_t micro_batch,
                           bool counts_first);

}  // namespace trainer
