#pragma once

#include <mutex>

#include "checkpoint/background.h"
#include "checkpoint/run_folder.h"
#include "checkpoint/snapshot.h"
#include "data/splits/exposure.h"
#include "train/progress.h"

namespace trainer {

/// Rank 0's side of a training run: it reads and writes the checkpoints, history and summary.
class Recorder {
 public:
  /// Refuses a used folder, and changes nothing.
  Recorder(const Job& job, const MemoryMap& map, Log& log, Waiter& waiter);

  /// Checkpoints keep it, for evaluate, predict and export.
  void remember(const Descriptions& descriptions, const Exposures& exposures);

  /// Fills the snapshot, and returns where the run stands: from the checkpoint, or else `fresh`.
  Progress restore(Progress fresh, Snapshot& snapshot);

  /// Once the job has passed every check: the first write. With `spare_bytes` of host memory for a
  /// copy of the weights, later saves happen in the background.
  void begin(const Progress& progress, std::size_t spare_bytes);
  const RunFolder& folder() const { return folder_; }

  /// Adds the epoch's row to the history, or keeps it aside if the epoch was cut short.
  void add_row(const Scores& scores, bool is_whole_epoch, Progress& progress);
  /// As in history.csv.
  std::string history(const Progress& progress) const { return history_ + progress.unfinished_row; }

  /// Writes last.h5, and best.h5 first if `is_best`. Unless the run ends here, it may return before
  /// they are written, and the next save then reports a failure.
  void save(Engine& engine, Progress& progress, bool is_best, bool is_end);
  bool has_failed_to_save() const { return background_.state() == Background::State::failed; }
  /// How long the last finished save has taken.
  double save_seconds() const { return save_seconds_; }

  /// Whether an earlier launch has written the summary of a run that came to its end.
  bool has_final_summary() const;
  void remove_summary() const { std::filesystem::remove(folder_.summary()); }
  // Any thread may call these two.
  void write_summary(const Summary& summary);
  /// As far as the disk allows. It gives a save that is under way a moment to finish.
  void write_failure(const Error& error, Summary summary);

  /// Writes the best model for the Keras that it came from, if it did. Returns the file that a user
  /// should take away.
  Path finish() const;

 private:
  std::optional<CheckpointFile> newest_sound_checkpoint();

  const Job& job_;
  const MemoryMap& map_;
  Log& log_;
  Waiter& waiter_;
  RunFolder folder_;
  std::string history_;  ///< The header and the finished epochs.
  std::string trained_on_;
  Config settings_;  ///< As checkpoints hold them.
  std::vector<Path> damaged_;
  std::size_t spare_bytes_ = 0;
  std::optional<Snapshot> copy_;
  std::atomic<double> save_seconds_ = 0;
  std::mutex summary_mutex_;
  bool has_ended_ = false;
  Background background_;  ///< Last, as its job uses the rest.
};

}  // namespace trainer
