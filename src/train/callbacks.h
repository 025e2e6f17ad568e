#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <string>

#include "base/config.h"
#include "base/scores.h"
#include "objective/objective.h"

namespace trainer {

/// Which score a callback follows, and what counts as better.
struct Monitor {
  std::string name;
  bool higher_is_better = false;
  double min_delta = 0;
};

/// What a callback has seen so far.
struct Watch {
  double best = NAN;
  std::int64_t waited = 0;  ///< Epochs since the best.
  std::int64_t cooldown = 0;

  /// Whether the scores improve on the best. If so, they become the best.
  bool observe(const Monitor& monitor, const Scores& scores);
};

struct Watches {
  Watch best_model, early_stopping, plateau;
};

/// Keras's ModelCheckpoint, EarlyStopping and ReduceLROnPlateau. Their state is in Watches.
struct Callbacks {
  struct EarlyStopping {
    Monitor monitor;
    std::int64_t patience;
    std::int64_t start_from_epoch;
  };
  struct Plateau {
    Monitor monitor;
    double factor;
    std::int64_t patience;
    std::int64_t cooldown;
    double min_rate;
  };

  Monitor best_model;
  std::optional<EarlyStopping> early_stopping;
  std::optional<Plateau> plateau;

  /// `columns` are all that an epoch of this job will report.
  static Callbacks parse(const Config* list, const std::vector<ScoreColumn>& columns);

  /// `epoch` counts from 1. Returns the learning rate for the next one.
  double end_epoch(std::int64_t epoch, const Scores& scores, double rate, Watches& watches) const;
  bool should_stop(const Watches& watches) const;
};

}  // namespace trainer
