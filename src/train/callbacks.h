#pragma once

#include <optional>

#include "train/observer.h"

namespace trainer {

/// Which score a callback follows, and what counts as better.
struct Monitor {
  std::string name;
  bool higher_is_better = false;
  double min_delta = 0;
};

struct CallbackSettings {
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
};

/// Keras's ModelCheckpoint, EarlyStopping and ReduceLROnPlateau. Rank 0 decides, and all ranks
/// obey. Their state is part of the loop's progress.
class Callbacks : public Observer {
 public:
  /// Stops a resumed run that had run out of patience.
  Callbacks(Loop& loop, CallbackSettings settings);

  void on_epoch_end(Loop& loop, EpochResult& epoch) override;

 private:
  void announce_decisions(Loop& loop) const;

  CallbackSettings settings_;
};

}  // namespace trainer
