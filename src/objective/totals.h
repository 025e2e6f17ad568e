#pragma once

#include <vector>

#include "base/scores.h"
#include "objective/objective.h"

namespace trainer {

/// An objective's totals, added up over steps and ranks. Only `scores` divides.
struct Totals {
  std::vector<double> values;

  static Totals zero(const Objective& objective) {
    return {std::vector<double>(objective.total_count())};
  }

  void add(const float* step_totals);
  /// `prefix` is "val_" or nothing.
  Scores scores(const Objective& objective, const std::string& prefix = "") const;
};

}  // namespace trainer
