#include "runtime/stopping.h"

#include <algorithm>
#include <ctime>

#include "comm/signals.h"

namespace trainer {

Stopping::Stopping(double time_limit, const World& world) : world_(world), limit_(time_limit) {
  const auto end = parse_integer(environment("SLURM_JOB_END_TIME").value_or(""));
  if (!end) return;
  // A job that is still running after its end has been given more time.
  const auto left = static_cast<double>(*end - std::time(nullptr));
  if (left <= 0 || world.age() + left >= limit_) return;
  limit_ = world.age() + left;
  limit_name_ = "the end of the SLURM job";
}

const std::optional<std::string>& Stopping::reason() {
  if (!first_reason_) first_reason_ = present_reason();
  return first_reason_;
}

std::optional<std::string> Stopping::present_reason() const {
  if (const int signal = stop_signal()) return signal_name(signal);
  const double margin = std::min(30.0, limit_ / 20) + 3 * step_seconds_ + 2 * save_seconds_;
  if (world_.is_root() && world_.age() + margin >= limit_) return limit_name_;
  return std::nullopt;
}

void stop_if_signalled() {
  if (stop_signal() == 0) return;
  throw Error(ExitCode::interrupted, signal_name(stop_signal()) + " came before the first step.",
              "Nothing has been changed. The same command starts again.");
}

}  // namespace trainer
