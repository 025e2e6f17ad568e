#pragma once

#include "base/config.h"
#include "kernels/optimizer.h"

namespace trainer {

/// SGD, Adam or AdamW, with Keras's arguments and defaults.
struct Optimizer {
  kernels::UpdateRule rule;
  double learning_rate = 0;

  static Optimizer parse(const Config& spelling);

  /// Keras's names for what the rule keeps for each parameter.
  Names slot_names() const;
};

}  // namespace trainer
