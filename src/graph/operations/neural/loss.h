#pragma once

#include <optional>

#include "graph/graph.h"
#include "kernels/loss.h"

namespace trainer {

using kernels::LossKind;

/// Two scalars over this rank's samples. Ranks and steps add them up; only the end divides.
struct SumAndCount {
  TensorId sum, count;
};

/// `values` holds one class number for each row of the outputs, or else has the outputs' shape.
struct Targets {
  TensorId values;
  TensorId weights;  ///< Optional: one for each row.
  std::optional<int> ignored_label;
  /// The fraction of each target that is spread evenly over the classes.
  double label_smoothing = 0;
};

/// Cross-entropies take logits.
SumAndCount sum_loss(Graph& graph, LossKind kind, TensorId outputs, const Targets& targets);

/// A single output counts as class 1 above `threshold`.
SumAndCount sum_accuracy(Graph& graph, TensorId outputs, const Targets& targets, float threshold);

/// The scalar l1 * sum(|w|) + l2 * sum(w^2).
TensorId penalty(Graph& graph, TensorId w, float l1, float l2);

}  // namespace trainer
