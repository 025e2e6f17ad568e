#pragma once

#include <mutex>

#include "checkpoint/checkpointer.h"
#include "comm/watchdog.h"
#include "report/accounting.h"
#include "report/tensorboard.h"
#include "train/callbacks.h"

namespace trainer {

struct ReportSettings {
  Scores columns;   ///< Those of an epoch, without values.
  Monitor monitor;  ///< What chooses the best model.
  bool traces = false, profiles = false;
  bool has_cache = true;
  Config job;  ///< As resolved.
};

/// Gives the verdict, and writes summary.json, report.html, TensorBoard's events and the trace.
class Reporter : public Observer {
 public:
  /// Only rank 0 has a folder.
  Reporter(Loop& loop, ReportSettings settings, const Accounting& accounting,
           const Checkpointer& checkpointer, const RunFolder* folder);

  void before_step(Loop& loop, kernels::StepInput& input, Timeline::Detail& detail) override;
  void after_step(Loop& loop, const StepResult& result) override;
  bool wants_pause(const Loop& /*loop*/) const override { return is_verdict_due_ || has_trace(); }
  void on_pause(Loop& loop, bool goes_on) override;
  void on_epoch_begin(Loop& loop) override;
  /// It must come after the callbacks, which know the best epoch, and before the checkpoint, so
  /// that a resume finds every epoch that it has behind it.
  void on_epoch_end(Loop& loop, EpochResult& epoch) override;
  void on_end(Loop& loop) override;
  void on_failure(Loop& loop, const Error& error) override;

 private:
  bool has_trace() const { return owes_trace_ && !accounting_.is_tracing(); }
  /// Whether the last page is old enough for a new one to be worth its time.
  bool is_page_due() const { return !since_page_ || since_page_->seconds() > page_interval_; }
  Summary summarize(Loop& loop, const char* status) const;
  void write_trace(World& world);
  void write_failure(const Error& error, Summary summary);
  void write_page(Loop& loop, const Summary& summary);
  History history(Loop& loop) const;
  void keep_earlier_results(Loop& loop);
  const std::vector<Picture>& inputs(const Loop& loop);
  void say_verdict(const Summary& summary) const;
  void keep_going(const std::function<void()>& write);

  ReportSettings settings_;
  const Accounting& accounting_;
  const Checkpointer& checkpointer_;
  const RunFolder* folder_;
  Log& log_;
  double start_seconds_;
  bool owes_trace_, owes_page_ = false, is_verdict_due_ = false, has_given_verdict_ = false;

  std::optional<TensorBoard> board_;
  std::optional<std::vector<Picture>> inputs_;  ///< Training samples, as the model sees them.
  std::optional<EpochResult> shown_;  ///< The best epoch, until `results_` has its pictures.
  std::string results_;
  std::optional<Stopwatch> since_page_;
  double page_interval_ = 0, picture_seconds_ = 0;
  bool has_failed_ = false;

  // The watchdog's thread writes a summary too, when the other ranks cannot be asked.
  std::atomic<std::int64_t> steps_, epochs_;
  std::mutex summary_mutex_;
  bool has_ended_ = false;
  Watchdog::Listener listener_;
};

}  // namespace trainer
