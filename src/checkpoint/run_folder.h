#pragma once

#include "base/log.h"
#include "checkpoint/destination.h"
#include "checkpoint/folder_lock.h"
#include "formats/checkpoint.h"

namespace trainer {

/// The folder that a run leaves. Only rank 0 has one.
class RunFolder {
 public:
  struct Request {
    Path path;  ///< Empty for the next of runs/001, runs/002, ...
    bool resume = false, overwrite = false;
    std::vector<Path> inputs;  ///< The files and folders that the run reads.
  };

  /// Refuses a folder that is in use, or in which the run would replace a file that it must not.
  /// But for its lock, it changes nothing on disk.
  explicit RunFolder(Request request);

  /// Nothing if there is none. It refuses a folder in which all are damaged.
  std::optional<CheckpointFile> newest_sound_checkpoint(Log& messages);

  /// Makes the folder, clears an earlier run unless this one resumes it, and writes job.yaml.
  /// Damaged checkpoints are renamed, or the next save would keep one in place of a sound one.
  void begin(const Config& job, Log& messages);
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
  /// Those that are there, in the order in which a resume tries them.
  std::vector<Path> checkpoints() const;
  /// The files that are replaced whole, and need the manifest for their proof.
  std::vector<Path> results() const;
  void open();
  void claim_job_file();
  void claim_checkpoints();

  Request request_;
  Path path_;
  std::vector<Path> damaged_;
  std::optional<FolderLock> lock_;
  std::unique_ptr<Destination> destination_;
  std::vector<Path> unlisted_;  ///< The files of a run that has no manifest.
  bool keeps_job_file_ = false;
};

}  // namespace trainer
