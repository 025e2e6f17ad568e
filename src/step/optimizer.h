#pragma once

#include <optional>

#include "base/config.h"
#include "graph/operations/step/update.h"
#include "step/schedule.h"

namespace trainer {

/// One of Keras's optimizers, with its arguments and defaults.
struct Optimizer {
  kernels::UpdateRule rule;
  double learning_rate = 0;  ///< With a schedule, its highest.
  Schedule schedule;
  float clip_norm = 0;  ///< Of each variable's gradient. Zero for none, as in the next.
  float global_clip_norm = 0;
  std::optional<Averaging> averaging;

  static Optimizer parse(const Config& config);

  /// Keras's names for what the rule keeps for each parameter. The weights' average comes last.
  Names slot_names() const;
  static constexpr const char* kAverageSlot = "average";
};

}  // namespace trainer
