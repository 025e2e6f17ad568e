#pragma once

#include "graph/graph.h"
#include "graph/operations/collective.h"

namespace trainer {

/// One value for each channel in both.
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

/// Normalises by the statistics of the global batch, over all ranks.
BatchNormalized normalize_by_batch(Graph& graph, TensorId x, const Normalization& normalization,
                                   const BatchShare& share);

/// Normalises by fixed statistics.
TensorId normalize(Graph& graph, TensorId x, const Normalization& normalization,
                   const Statistics& statistics);

}  // namespace trainer
