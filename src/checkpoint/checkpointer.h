#pragma once

#include <atomic>

#include "checkpoint/background.h"
#include "checkpoint/run_folder.h"
#include "checkpoint/snapshot.h"
#include "train/loop.h"

namespace trainer {

/// Either is zero where it is not set.
struct CheckpointInterval {
  std::int64_t steps = 0;
  double seconds = 0;
};

/// Saves the checkpoints and history.csv: after each epoch, at intervals, and on an interruption.
class Checkpointer : public Observer {
 public:
  /// What only rank 0 needs to give.
  struct Record {
    RunFolder* folder = nullptr;
    Config settings;              ///< The job's, as resolved.
    std::string history;          ///< The header and the finished epochs.
    bool has_controller = false;  ///< That takes the result, so no file is written for Keras.
  };

  /// Makes the run's first writes, so the job must have passed every check.
  Checkpointer(Loop& loop, CheckpointInterval interval, Record record);

  /// As in history.csv.
  std::string history(const Progress& progress) const { return history_ + progress.unfinished_row; }
  /// Gives a save that is under way a moment to finish. Any thread may call it.
  void wait_briefly() const;

  void before_step(Loop& loop, kernels::StepInput& input, Timeline::Detail& detail) override;
  void after_step(Loop& loop, const StepResult& result) override;
  bool wants_pause(const Loop& loop) const override;
  void on_pause(Loop& loop, bool goes_on) override;
  void on_epoch_end(Loop& loop, EpochResult& epoch) override;
  void on_interrupt(Loop& loop) override { save(loop, false); }
  /// Writes the best model for the Keras that it came from, if it did, and says where the result
  /// is.
  void on_end(Loop& loop) override;

 private:
  void save(Loop& loop, bool is_best);
  void write_files(Loop& loop, Slots& slots, bool is_best);
  Path export_best(const Model& model, Log& log) const;

  CheckpointInterval interval_;
  RunFolder* folder_;
  Config settings_;  ///< As checkpoints hold them.
  std::string history_, trained_on_;
  bool has_controller_, is_requested_ = false;
  Stopwatch since_save_;
  std::int64_t skipped_steps_ = 0;  ///< Since the last save.
  std::optional<Snapshot> copy_;
  std::atomic<double> save_seconds_ = 0;
  Background background_;  ///< Last, as its job uses the rest.
};

}  // namespace trainer
