#pragma once

#include <cmath>
#include <optional>
#include <string>

#include "comm/world.h"
#include "train/job.h"

namespace trainer {

/// Whether this rank wants the run to save and stop: for a signal, or as its time is nearly up.
class Stopping {
 public:
  Stopping(const Job& job, const World& world);

  /// Steps and saves tell it how early it must ask.
  void note_step(double seconds) { step_seconds_ = seconds; }
  void note_save(double seconds) { save_seconds_ = seconds; }

  /// Completes "stopped by ...".
  std::optional<std::string> reason() const;

 private:
  const World& world_;
  double limit_ = INFINITY;  ///< On the world's clock.
  const char* limit_name_ = "--time-limit";
  double step_seconds_ = 0, save_seconds_ = 0;
};

/// For the long scans before the first step, where there is nothing to save.
void stop_if_signalled();

}  // namespace trainer
