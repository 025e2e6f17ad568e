#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/scores.h"

namespace trainer {

/// Where an epoch stands.
struct Standing {
  std::string epoch;  ///< Such as "Epoch 2/5".
  double done = 0;    ///< As a fraction.
  Scores scores;
  double samples_per_second = 0;
  std::optional<double> seconds_left;  ///< Of the whole run.

  /// For a log file.
  std::string line() const;
  /// Narrower than `width`. It gives up the later scores first.
  std::string bar(int width, bool in_colour) const;
};

/// The columns of the terminal that standard error ends at, also through mpirun. Zero if none.
int terminal_width();

}  // namespace trainer
