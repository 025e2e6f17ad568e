#pragma once

#include <vector>

#include "graph/tensor.h"
#include "kernels/step.h"
#include "step/spec.h"

namespace trainer {

/// Where a step keeps all that outlives it, or that the host reads. Everything is aligned.
///
///     weights    | group | group | statistics | frozen |
///     optimizer  | step state | rate factors | slot | slot |        for each group
///     gradients  | group | tail | running statistics | counts |     for the phase that is running
///     results    | status | tail |                                  for each phase of training
///                | totals | some outputs |                          after an evaluation
///                | outputs |                                        after a prediction
///
/// A phase's tail holds the ranks' requests and its totals, and is all-reduced with its gradients.
struct MemoryMap {
  /// A slice of the gradients that is all-reduced in one go.
  struct Bucket {
    std::size_t offset = 0, bytes = 0;
  };

  struct Group {
    /// In the order in which the backward pass finishes them, so that a bucket is a slice.
    std::vector<std::size_t> variables;
    std::vector<std::size_t> offsets;  ///< Of each of those, within weights, gradients and slots.
    std::size_t bytes = 0;
    Location weights, state;

    Location rate_factors() const { return state + aligned(sizeof(kernels::StepState)); }
    /// For each aligned block of the variables, one on its rate and one on its weight decay.
    std::size_t rate_factor_count() const { return 2 * (bytes / kAlignment); }
    Location slot(std::size_t index) const {
      return rate_factors() + aligned(rate_factor_count() * sizeof(float)) + index * bytes;
    }
    /// They cover the gradients, and `extra_bytes` after them.
    std::vector<Bucket> buckets(std::size_t extra_bytes) const;
  };

  struct PhaseBuffers {
    std::int64_t tail_count = 0;  ///< In floats.
    Location tail, running_statistics, counts;
    Location status, reported_tail;
  };

  static constexpr Location kResults{Region::results, 0};

  explicit MemoryMap(const StepSpec& spec);

  std::vector<Location> weights;  ///< For each of the model's variables.
  std::size_t weight_bytes = 0;
  Location statistics;
  std::size_t statistics_bytes = 0;
  std::vector<Group> groups;
  std::vector<PhaseBuffers> phases;
};

}  // namespace trainer
