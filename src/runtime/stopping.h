#pragma once

#include <optional>
#include <string>

#include "comm/world.h"

namespace trainer {

/// Whether this rank wants the run to save and stop: for a signal, or as its time is nearly up.
class Stopping {
 public:
  Stopping(double time_limit, const World& world);

  /// Steps and saves tell it how early it must ask.
  void note_step(double seconds) { step_seconds_ = seconds; }
  void note_save(double seconds) { save_seconds_ = seconds; }

  /// Completes "stopped by ...". The first answer stands, as the margin of a time limit shrinks
  /// again after a quick step or save.
  const std::optional<std::string>& reason();

 private:
  std::optional<std::string> present_reason() const;

  const World& world_;
  double limit_;  ///< On the world's clock.
  const char* limit_name_ = "--time-limit";
  double step_seconds_ = 0, save_seconds_ = 0;
  std::optional<std::string> first_reason_;
};

/// For the long scans before the first step, where there is nothing to save.
void stop_if_signalled();

}  // namespace trainer
