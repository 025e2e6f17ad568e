#pragma once

#include "train/folder_lock.h"
#include "train/job.h"

namespace trainer {

/// The folder that a run leaves. Only rank 0 has one.
class RunFolder {
 public:
  /// Refuses a folder that is in use. But for its lock, it changes nothing on disk.
  explicit RunFolder(const Job& job);

  /// Those that are there, in the order in which a resume tries them.
  std::vector<Path> checkpoints() const;

  /// Makes the folder, clears an earlier run unless this one resumes it, and writes job.yaml.
  void begin(const Job& job);

  const Path& path() const { return path_; }
  Path last() const { return path_ / "last.h5"; }
  Path previous() const { return path_ / "previous.h5"; }
  Path best() const { return path_ / "best.h5"; }
  Path keras_3() const { return path_ / "best.keras"; }
  Path keras_2() const { return path_ / "best.keras.h5"; }
  Path history() const { return path_ / "history.csv"; }
  Path summary() const { return path_ / "summary.json"; }
  Path report() const { return path_ / "report.html"; }
  Path tensorboard() const { return path_ / "tensorboard"; }
  Path trace() const { return path_ / "trace.json"; }
  Path log() const { return path_ / "train.log"; }
  Path job_file() const { return path_ / "job.yaml"; }

 private:
  Path path_;
  std::optional<FolderLock> lock_;
};

}  // namespace trainer
