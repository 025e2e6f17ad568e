#pragma once

// What the steps from each time to the next say about a series.

#include <span>
#include <vector>

#include "data/sources/tables/times.h"

namespace trainer {

class TimeSteps {
 public:
  explicit TimeSteps(Times::Scale scale) : scale_(scale) {}

  /// Of neighbours in one series. Ties and missing times count for nothing.
  void add(double earlier, double later);

  struct Rhythm {
    bool is_regular = false;  ///< Most steps are alike.
    double longest_step = 0;  ///< A longer one passes over rows that are missing.
  };
  /// Nights, weekends and holidays are ordinary steps in a series that has them throughout.
  Rhythm rhythm() const;

 private:
  Times::Scale scale_;
  std::vector<double> steps_;
  std::vector<double> overnight_;  ///< The steps that end on another day.
};

/// Where summer time ends, a local clock tells an hour twice. This counts on instead.
void pass_clock_changes(std::span<const std::int32_t> rows, std::vector<double>& times);

}  // namespace trainer
