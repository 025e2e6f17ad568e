#pragma once

#include <optional>

#include "report/accounting.h"
#include "report/tensorboard.h"
#include "report/verdict.h"
#include "train/prepared_run.h"

namespace trainer {

/// Tells the user what the run is doing: the bar, the verdict, TensorBoard and report.html. Only
/// rank 0 has one.
class Reporter {
 public:
  Reporter(const PreparedRun& run, const Accounting& accounting, bool is_over);

  std::string epoch_name() const;
  void show_standing(double samples_per_second) const;
  /// Before the epoch's checkpoint, so that a resume finds every epoch that it has behind it.
  void add_epoch(const Scores& scores, std::unique_ptr<Evaluator> evaluator);

  /// `ranks` come from the accounting.
  Summary summarize(const char* status, std::vector<RankSummary> ranks) const;
  void say_verdict(const Summary& summary) const;
  /// Whether the last page is old enough for a new one to be worth its time.
  bool is_page_due() const { return !since_page_ || since_page_->seconds() > page_interval_; }
  void write_page(const Summary& summary);

 private:
  Circumstances circumstances() const;
  void refresh_gallery();
  void keep_going(const std::function<void()>& write);

  const Job& job_;
  const Engine& engine_;
  Log& log_;
  const Dataset& data_;
  TaskData::Facts facts_;
  const Runner& training_;
  const Accounting& accounting_;
  const Recorder& recorder_;
  const Progress& progress_;
  double start_seconds_;
  std::optional<TensorBoard> board_;
  std::unique_ptr<Evaluator> evaluator_;  ///< The latest, until the gallery has it.
  Gallery gallery_;
  std::optional<Stopwatch> since_page_;
  double page_interval_ = 0, picture_seconds_ = 0;
  bool has_failed_ = false;
};

}  // namespace trainer
