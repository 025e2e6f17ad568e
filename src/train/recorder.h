#pragma once

#include "train/progress.h"
#include "train/run_folder.h"
#include "train/snapshot.h"

namespace trainer {

/// Rank 0's side of a training run: it reads and writes every file of the run's folder.
class Recorder {
 public:
  /// Refuses a used folder, and changes nothing.
  Recorder(const Job& job, const MemoryMap& map, Log& log);

  /// Checkpoints keep it, for evaluate, predict and export.
  void remember(const Preprocessing& preprocessing);

  /// Fills the snapshot, and returns where the run stands: from the checkpoint, or else `fresh`.
  Progress restore(Progress fresh, Snapshot& snapshot);

  /// Once the job has passed every check: the first write.
  void begin(const Progress& progress);

  /// Adds the epoch's row to the history, or keeps it aside if the epoch was cut short.
  void add_row(const Scores& scores, bool is_whole_epoch, Progress& progress);
  /// Writes last.h5, and best.h5 first if `is_best`.
  void save(Engine& engine, Progress& progress, bool is_best);
  void write_summary(const Summary& summary) const;
  /// As far as the disk allows.
  void write_failure(const Error& error, Summary summary) const;

  /// Writes the best model for the Keras that it came from, if it did. Returns the file that a user
  /// should take away.
  Path finish() const;

 private:
  void write_history(const Progress& progress) const;

  const Job& job_;
  const MemoryMap& map_;
  Log& log_;
  RunFolder folder_;
  std::string history_;  ///< The header and the finished epochs.
  Config settings_;      ///< As checkpoints hold them.
};

}  // namespace trainer
