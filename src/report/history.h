#pragma once

#include "base/scores.h"
#include "train/callbacks.h"

namespace trainer {

/// The rows of a history.csv.
struct History {
  struct Row {
    std::int64_t epoch = 0;
    Scores scores;  ///< With the foreground's means.
    double learning_rate = 0;
  };

  /// `columns` are the scores between the epoch and the learning rate.
  History(const std::string& text, const Scores& columns);

  /// The last row, for a monitor without a name. There must be a row.
  const Row& best(const Monitor& monitor) const;
  /// One for each row, or none if there is no such score.
  std::vector<double> curve(std::string_view score) const;

  std::vector<Row> rows;
};

}  // namespace trainer
