#pragma once

// What the planner has found, in words.

#include <map>

#include "step/planner.h"

namespace trainer {

/// Such as "4 micro-batches of 8, about 3% slower". Empty where the step needs no help.
std::string describe_savings(const StepPlanner& planner, const PlannedStep& step,
                             const BatchLayout& fields, const LocalBatch& local_batch);

/// The bytes that each layer keeps for the backward pass of a training graph.
std::map<std::string, std::size_t> kept_by_layer(const Graph& graph);

/// As --memory-limit takes it, and not less.
std::string as_limit(std::size_t bytes);

/// For a local batch that `choose` cannot fit: the smallest limit, the costliest layers, and other
/// ways.
InputError refuse_training(const StepPlanner& planner, const BatchLayout& fields,
                           const LocalBatch& local_batch, int rank);

/// For anything else that is too large. `what` is such as "validation".
InputError refuse_size(const StepPlanner& planner, std::size_t needed, const std::string& what,
                       int rank);

}  // namespace trainer
