#pragma once

#include "report/accounting.h"

namespace trainer {

/// Shows the progress bar, and a line with each epoch's scores.
class EpochLog : public Observer {
 public:
  explicit EpochLog(const Accounting& accounting) : accounting_(accounting) {}

  void on_epoch_begin(Loop& /*loop*/) override { epoch_start_ = accounting_.pace(); }
  void after_step(Loop& loop, const StepResult& result) override;
  void on_epoch_end(Loop& loop, EpochResult& epoch) override;

 private:
  const Accounting& accounting_;
  Accounting::Pace epoch_start_;
  BackgroundWatch background_watch_;
};

}  // namespace trainer
