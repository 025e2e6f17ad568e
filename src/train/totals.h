#pragma once

#include <vector>

#include "model/objective.h"
#include "report/scores.h"

namespace trainer {

/// A sum and a count for the loss, for each metric, and for the weight penalty if there is one.
/// Steps and ranks are added up; only `scores` divides.
struct Totals {
  std::vector<double> values;

  static Totals zero(const Model& model, const Objective& objective);

  void add(const float* step_totals);
  /// `prefix` is "val_" or nothing.
  Scores scores(const Objective& objective, const std::string& prefix = "") const;
};

}  // namespace trainer
