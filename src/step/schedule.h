#pragma once

#include <cstdint>
#include <functional>

#include "base/config.h"

namespace trainer {

/// One of Keras's learning-rate schedules, or none. It is a factor on the run's learning rate, so
/// that --learning-rate and ReduceLROnPlateau scale all of it.
class Schedule {
 public:
  static Schedule parse(const Config& config);

  /// The rate that its arguments name: the first, or the target of a warm-up.
  double peak() const { return peak_; }
  /// The factor also rises in a line to 1 over this many first steps.
  void warm_up(std::int64_t steps) { warmup_steps_ = steps; }
  /// The factor is also divided by 1 + rate * step, as by the `decay` of Keras 2's optimizers.
  void decay(double rate) { decay_ = rate; }

  /// Steps count from 0.
  double factor(std::int64_t step) const;

 private:
  std::function<double(double step)> rate_;
  double peak_ = 1;
  std::int64_t warmup_steps_ = 0;
  double decay_ = 0;
};

}  // namespace trainer
