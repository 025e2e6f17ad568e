#pragma once

#include <string>

#include "base/config.h"
#include "kernels/step.h"
#include "objective/totals.h"
#include "plan/batch_split.h"
#include "step/schedule.h"
#include "train/callbacks.h"

namespace trainer {

/// How a run's training steps are split among ranks and within them, by rank. It decides the order
/// of sums, so a checkpoint records it, and a resumed run keeps it where it still fits.
struct StepSplit {
  BatchSplit local_batches, micro_batches, small_workspaces;
};

/// All that a run has to remember beside its arrays and its history.
struct Progress {
  std::int64_t step = 0;
  std::int64_t epoch = 0;     ///< Finished epochs.
  std::int64_t position = 0;  ///< Samples of the running epoch that are done.
  double learning_rate = 0;
  Totals running;  ///< Of the running epoch.
  std::string precision;
  kernels::StepState device_state;
  std::string data_fingerprint;
  std::int64_t earlier_steps = 0;  ///< Those that Keras has taken with this optimizer's state.

  // Only rank 0 keeps these up to date.
  Watches watches;
  /// The history line of an epoch that --max-steps cut short. Finishing the epoch replaces it.
  std::string unfinished_row;

  StepSplit split;

  /// That of the last step.
  double latest_rate(const Schedule& schedule) const {
    return learning_rate * schedule.factor(earlier_steps + step - 1);
  }

  Config to_config() const;
  static Progress from_config(const Config& config);
};

}  // namespace trainer
