#pragma once

#include "graph/graph.h"

namespace trainer {

/// The sum of a tensor over all ranks, needed at once. It has a channel of its own, so that it
/// does not queue behind gradient buckets.
struct AllReduce {
  static constexpr Traits kTraits{.name = "all_reduce", .in_place = true, .couples_samples = true};

  /// The loss is the sum of all ranks' parts, and each of them has read the result.
  void differentiate(Backward& backward) const;
};

/// Begins to all-reduce a slice of the gradients in place, while later operations run.
struct StartBucket {
  static constexpr Traits kTraits{.name = "start_bucket", .has_effect = true};
};

/// Later operations see all started buckets all-reduced.
struct FinishBuckets {
  static constexpr Traits kTraits{.name = "finish_buckets", .has_effect = true};
};

/// This rank's part of a step's batch.
struct LocalBatch {
  std::int64_t size = 1;
  std::int64_t global_size = 1;
  bool has_peers = false;

  auto operator<=>(const LocalBatch&) const = default;
};

inline TensorId all_reduce(Graph& graph, TensorId x, const LocalBatch& local_batch) {
  return local_batch.has_peers ? graph.add(AllReduce{}, {x}, graph.spec(x)) : x;
}

}  // namespace trainer
