#pragma once

#include "base/log.h"
#include "checkpoint/destination.h"
#include "checkpoint/folder_lock.h"
#include "job/job.h"

namespace trainer {

/// The folder that a run leaves. Only rank 0 has one.
class RunFolder {
 public:
  /// Refuses a folder that is in use, or in which the run would replace a file that it must not.
  /// But for its lock, it changes nothing on disk.
  explicit RunFolder(const Job& job);

  /// Those that are there, in the order in which a resume tries them.
  std::vector<Path> checkpoints() const;

  /// Makes the folder, clears an earlier run unless this one resumes it, and writes job.yaml. The
  /// `damaged` checkpoints are renamed, or the next save would keep one in place of a sound one.
  void begin(const Job& job, const std::vector<Path>& damaged, Log& messages);
  /// Once it has begun, all but checkpoints, the log and TensorBoard's file are written through it.
  Destination& destination() const { return *destination_; }

  const Path& path() const { return path_; }
  Path last() const { return path_ / "last.h5"; }
  Path previous() const { return path_ / "previous.h5"; }
  Path best() const { return path_ / "best.h5"; }
  Path keras_3() const { return path_ / "best.keras"; }
  Path keras_2() const { return path_ / "best.keras.h5"; }
  Path history() const { return path_ / "history.csv"; }
  Path summary() const { return path_ / "summary.json"; }
  Path report() const { return path_ / "report.html"; }
  Path events() const { return path_ / "tensorboard" / "events.out.tfevents.trainer"; }
  Path trace() const { return path_ / "trace.json"; }
  Path log() const { return path_ / "train.log"; }
  Path job_file() const { return path_ / "job.yaml"; }

 private:
  /// The files that are replaced whole, and need the manifest for their proof.
  std::vector<Path> results() const;
  void open(const Job& job);
  void claim_job_file(const Job& job);
  void claim_checkpoints(const Job& job, const std::vector<Path>& damaged);

  Path path_;
  std::optional<FolderLock> lock_;
  std::unique_ptr<Destination> destination_;
  std::vector<Path> unlisted_;  ///< The files of a run that has no manifest.
  bool keeps_job_file_ = false;
};

}  // namespace trainer
