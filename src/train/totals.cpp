#include "train/totals.h"

#include <algorithm>

namespace trainer {

Totals Totals::zero(const Model& model, const Objective& objective) {
  const bool has_penalty = std::ranges::any_of(model.variables(), [](const Variable& variable) {
    return static_cast<bool>(variable.regularizer);
  });
  return {std::vector<double>(2 * (1 + objective.metrics.size() + (has_penalty ? 1 : 0)))};
}

void Totals::add(const float* step_totals) {
  for (std::size_t i = 0; i < values.size(); ++i) values[i] += step_totals[i];
}

Scores Totals::scores(const Objective& objective, const std::string& prefix) const {
  const auto mean = [&](std::size_t pair) {
    const bool is_counted = 2 * pair < values.size() && values[2 * pair + 1] > 0;
    return is_counted ? values[2 * pair] / values[2 * pair + 1] : 0;
  };
  Scores all{{prefix + "loss", mean(0) + mean(1 + objective.metrics.size())}};
  for (const std::string& metric : objective.metrics) {
    all.push_back({prefix + metric, mean(all.size())});
  }
  return all;
}

}  // namespace trainer
