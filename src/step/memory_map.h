#pragma once

#include <vector>

#include "graph/tensor.h"
#include "kernels/step.h"
#include "step/spec.h"

namespace trainer {

/// This rank, among those that share the optimizer's state.
struct Shard {
  int rank = 0, count = 1;
};

/// Where a step keeps all that outlives it, or that the host reads. Everything is aligned.
///
///     weights    | group | group | statistics | frozen |
///     optimizer  | step state | rate factors | averages |           for each group, and then
///                | slot | slot |                                    for each group: this shard's
///     gradients  | group | tail | running statistics | counts |     for the phase that is running
///                | the group in bf16 |                              if it travels so
///     results    | status | tail |                                  for each phase of training
///                | totals | some outputs |                          after an evaluation
///                | outputs |                                        after a prediction
///
/// A phase's tail holds the ranks' requests and its totals, and is all-reduced with its gradients.
/// Only the slots, the buckets and the parts depend on the shard.
struct MemoryMap {
  /// Of a group's weights, its gradients or its averages.
  struct Slice {
    std::size_t offset = 0, bytes = 0;

    std::size_t end() const { return offset + bytes; }
    Slice within(Slice other) const;
  };

  /// What this rank updates of a slice.
  struct Part {
    Slice whole, own;
    std::size_t in_slot = 0;  ///< Where its state begins, within each slot.

    bool is_replicated() const { return own.bytes == whole.bytes; }
  };

  struct Group {
    /// In the order in which the backward pass finishes them, so that a bucket is a slice.
    std::vector<std::size_t> variables;
    std::vector<std::size_t> offsets;  ///< Of each of those.
    std::size_t bytes = 0;
    Location weights, state;
    /// Each is summed over the ranks in one go. What follows the last is all-reduced with the tail.
    std::vector<Slice> buckets;
    std::vector<Part> parts;      ///< They cover the group.
    std::vector<Location> slots;  ///< Those of the update rule.

    Location rate_factors() const { return state + aligned(sizeof(kernels::StepState)); }
    /// Never sharded, because validation reads them as its weights.
    Location averages() const {
      return rate_factors() + aligned(rate_factor_count(bytes) * sizeof(float));
    }
    /// Of the i-th of its variables, with the padding.
    Slice slice_of(std::size_t i) const {
      return {offsets[i], (i + 1 < offsets.size() ? offsets[i + 1] : bytes) - offsets[i]};
    }
  };

  struct PhaseBuffers {
    std::int64_t tail_count = 0;  ///< In floats.
    Location tail, running_statistics, counts, narrow_gradients;
    Location status, reported_tail;
  };

  static constexpr Location kResults{Region::results, 0};

  explicit MemoryMap(const StepSpec& spec, Shard this_shard = {});

  /// For each aligned block of the variables, one on its rate and one on its weight decay.
  static std::size_t rate_factor_count(std::size_t bytes) { return 2 * (bytes / kAlignment); }

  Shard shard;
  std::vector<Location> weights;  ///< For each of the model's variables.
  std::size_t weight_bytes = 0;
  Location statistics;
  std::size_t statistics_bytes = 0;
  std::vector<Group> groups;
  std::vector<PhaseBuffers> phases;
};

}  // namespace trainer
