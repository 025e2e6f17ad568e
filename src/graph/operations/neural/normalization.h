#pragma once

// Batch, layer and group norm. They differ only in what they average over.

#include "graph/graph.h"
#include "graph/operations/step/collective.h"

namespace trainer {

struct Statistics {
  TensorId mean, variance;
};

/// y = (x - mean) / sqrt(variance + epsilon) * gamma + beta
struct Normalization {
  TensorId gamma, beta;
  float epsilon;
};

struct BatchNormalized {
  TensorId y;
  Statistics statistics;
};

/// By each channel's statistics in the global batch, over all ranks.
BatchNormalized normalize_by_batch(Graph& graph, TensorId x, const Normalization& normalization,
                                   const LocalBatch& local_batch);

/// By fixed statistics for each channel.
TensorId normalize(Graph& graph, TensorId x, const Normalization& normalization,
                   const Statistics& statistics);

/// By the statistics over some axes of each sample. gamma and beta are broadcast to x.
TensorId normalize_over(Graph& graph, TensorId x, const Normalization& normalization,
                        const Axes& axes);

/// For x (batch, space, channels): by the statistics over space and a group of channels.
TensorId normalize_groups(Graph& graph, TensorId x, const Normalization& normalization,
                          std::int64_t groups);

/// Whether y is the result of one of the above, other than `normalize`.
bool is_normalized_by_own_statistics(const Graph& graph, TensorId y);

}  // namespace trainer
