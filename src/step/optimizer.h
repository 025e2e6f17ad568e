#pragma once

#include <optional>

#include "base/config.h"
#include "graph/operations/step/update.h"
#include "model/variable.h"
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
  Config undecayed;  ///< Patterns, which may be found anywhere in a variable's path.

  static Optimizer parse(const Config& config);

  bool decays(const Variable& variable) const;
  /// Refuses a pattern that fits no variable.
  void check_patterns(const Variables& variables) const;

  /// Keras's names for what the rule keeps for each parameter. The weights' average comes last.
  Names slot_names() const;
  std::size_t rule_slot_count() const { return slot_names().size() - (averaging ? 1 : 0); }
  static constexpr const char* kAverageSlot = "average";
};

}  // namespace trainer
