#pragma once

#include "checkpoint/run_folder.h"
#include "report/accounting.h"

namespace trainer {

/// The run as JSON lines on rank 0's standard output, for other programs: see docs/watching.md.
class EventLog : public Observer {
 public:
  /// Prints the start. Only rank 0 has a folder.
  EventLog(Loop& loop, const Accounting& accounting, const RunFolder* folder);

  /// Where the running epoch stands.
  void print_standing(Loop& loop, const char* event);
  void print(Loop& loop, const char* event) const;

  void on_epoch_begin(Loop& /*loop*/) override { epoch_start_ = accounting_.pace(); }
  void after_step(Loop& loop, const StepResult& result) override;
  void on_epoch_end(Loop& loop, EpochResult& epoch) override;
  void on_end(Loop& loop) override;

 private:
  const Accounting& accounting_;
  Accounting::Pace epoch_start_;
  Stopwatch since_standing_;
};

}  // namespace trainer
