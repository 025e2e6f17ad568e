#pragma once

#include "graph/operations/elementwise.h"

namespace trainer {

/// op(x + bias), with an optional bias for each channel.
TensorId activate(Graph& graph, TensorId x, ScalarOp op, TensorId bias = {});

/// x up to `high`; at or below `low`, slope * (x - low).
TensorId rectify(Graph& graph, TensorId x, float low, float high, float slope);

// These turn probabilities back into logits, for a cross-entropy whose model does not end in
// softmax or sigmoid. Like Keras, they clip to [1e-7, 1 - 1e-7] first.
TensorId clipped_log(Graph& graph, TensorId p);
TensorId clipped_logit(Graph& graph, TensorId p);

/// Over the last axis.
TensorId softmax(Graph& graph, TensorId x);

/// The logits that a softmax, or a sigmoid, made y from. Null where y came about otherwise.
TensorId softmax_logits(const Graph& graph, TensorId y);
TensorId sigmoid_logits(const Graph& graph, TensorId y);
/// The same in fp32 and in y's shape, behind any casts, and reshapes that keep the rows.
TensorId exact_logits(Graph& graph, TensorId y, bool is_binary);

}  // namespace trainer
