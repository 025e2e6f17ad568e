#pragma once

#include <cmath>

#include "objective/totals.h"
#include "runtime/run_plan.h"

namespace trainer {

/// What a callback has seen so far.
struct MonitorState {
  double best = NAN;
  std::int64_t waited = 0;  ///< Epochs since the best.
  std::int64_t cooldown = 0;
};

struct CallbackState {
  MonitorState best_model, early_stopping, plateau;
};

/// All that a run has to remember beside its arrays and its history.
struct Progress {
  std::int64_t step = 0;
  std::int64_t epoch = 0;     ///< Finished epochs.
  std::int64_t position = 0;  ///< Samples of the running epoch that are done.
  double learning_rate = 0;   ///< Of the first group. The others keep their proportions to it.
  Totals running;             ///< Of the running epoch.
  std::string precision;
  std::vector<kernels::StepState> device_states;  ///< For each parameter group.
  std::string data_fingerprint;
  std::int64_t earlier_steps = 0;  ///< Those that Keras has taken with this optimizer's state.

  // Only rank 0 keeps these up to date.
  CallbackState callbacks;
  /// The history line of an epoch that --max-steps cut short. Finishing the epoch replaces it.
  std::string unfinished_row;
  StepSplit split;

  /// Before the first step.
  static Progress fresh(const StepSpec& spec, Precision precision) {
    constexpr float kFirstLossScale = 32768;  // Keras's.
    const kernels::StepState first{.loss_scale =
                                       precision == Precision::fp16 ? kFirstLossScale : 1};
    return {.learning_rate = spec.groups.at(0).optimizer.learning_rate,
            .running = Totals::zero(spec.objective()),
            .precision = std::string(name_of(precision)),
            .device_states = std::vector(spec.groups.size(), first)};
  }

  /// Steps count from 0.
  double rate_at(std::int64_t number, const Schedule& schedule) const {
    return learning_rate * schedule.factor(earlier_steps + number);
  }
};

}  // namespace trainer
