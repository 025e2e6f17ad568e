#include "objective/totals.h"

namespace trainer {

void Totals::add(const float* step_totals) {
  for (std::size_t i = 0; i < values.size(); ++i) values[i] += step_totals[i];
}

Scores Totals::scores(const Objective& objective, const std::string& prefix) const {
  Scores all;
  for (const double value : objective.scores(values)) {
    const ScoreColumn& column = objective.columns().at(all.size());
    all.push_back({prefix + column.name, value, column.is_of_one_class, column.is_background});
  }
  return all;
}

}  // namespace trainer
