#pragma once

#include "graph/tensor.h"
#include "job/job.h"
#include "kernels/step.h"
#include "step/variable_layout.h"

namespace trainer {

/// Where a job keeps all that outlives a step, or that the host reads:
///
///     weights    | trainable | statistics | frozen |
///     gradients  | trainable | requests, totals | proposed statistics | counts of loss terms |
///     optimizer  | step state | rate factors | slot | slot |
///     results    | status | requests, totals |        after a training step
///                | totals | some outputs |             after an evaluation
///                | outputs |                           after a prediction
class MemoryMap {
 public:
  explicit MemoryMap(const Job& job);

  const VariableLayout& layout() const { return layout_; }
  /// The number of floats in the requests and the totals together.
  std::int64_t tail_count() const { return tail_count_; }
  std::size_t tail_bytes() const { return aligned(tail_count_ * sizeof(float)); }

  Location weight(std::size_t variable) const {
    return {Region::weights, layout_.offset(variable)};
  }
  Location statistics() const { return {Region::weights, layout_.trainable_bytes()}; }

  Location gradient(std::size_t variable) const {
    return {Region::gradients, layout_.offset(variable)};
  }
  Location tail() const { return {Region::gradients, layout_.trainable_bytes()}; }
  Location running_statistics() const { return tail() + tail_bytes(); }
  Location running_statistic(std::size_t variable) const {
    return gradient(variable) + tail_bytes();
  }
  Location counts() const { return running_statistics() + layout_.statistics_bytes(); }

  static constexpr Location kStepState{Region::optimizer, 0};
  static constexpr Location kRateFactors{Region::optimizer, aligned(sizeof(kernels::StepState))};
  /// One for each aligned block of the trainable variables.
  std::size_t rate_factor_count() const { return layout_.trainable_bytes() / kAlignment; }
  Location slot(std::size_t index) const {
    return kRateFactors + aligned(rate_factor_count() * sizeof(float)) +
           index * layout_.trainable_bytes();
  }

  static constexpr Location kResults{Region::results, 0};
  static constexpr Location kReportedTail{Region::results, kAlignment};

 private:
  VariableLayout layout_;
  std::int64_t tail_count_ = kernels::kRequestCount;
};

}  // namespace trainer
