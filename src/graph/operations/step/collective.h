#pragma once

#include "graph/graph.h"

namespace trainer {

/// What ranks do with a buffer, in place. For the last two, it has an equal part for each rank.
enum class CollectiveKind { all_reduce, reduce_scatter, all_gather };

/// The sum over all ranks of its inputs, laid end to end. Only its first reader waits for it. It
/// has a channel of its own, so that it does not queue behind gradient buckets.
struct AllReduce {
  static constexpr Traits kTraits{.name = "all_reduce", .in_place = true, .couples_samples = true};
  bool follows_buckets = false;  ///< They are over, so it can take their channel.

  /// The loss is the sum of all ranks' parts, and each of them has read the result.
  void differentiate(Backward& backward) const;
};

/// Cuts the result of an AllReduce into one tensor for each of its inputs.
struct SplitSums {
  static constexpr Traits kTraits{.name = "split_sums", .couples_samples = true};
};

/// Begins a collective on a slice of the gradients or the weights, while later operations run.
struct StartBucket {
  static constexpr Traits kTraits{.name = "start_bucket", .has_effect = true};
  CollectiveKind kind = CollectiveKind::all_reduce;
};

/// Later operations see the results of all started buckets.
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
