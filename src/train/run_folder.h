#pragma once

#include "train/job.h"

namespace trainer {

/// The folder that a run leaves. Only rank 0 has one.
class RunFolder {
 public:
  /// Refuses a folder that is in use. It changes nothing on disk.
  explicit RunFolder(const Job& job);

  /// last.h5, or best.h5 where only that was kept.
  std::optional<Path> checkpoint() const;

  /// Makes the folder, clears an earlier run unless this one resumes it, and writes job.yaml.
  void begin(const Job& job);

  const Path& path() const { return path_; }
  Path last() const { return path_ / "last.h5"; }
  Path best() const { return path_ / "best.h5"; }
  Path keras_3() const { return path_ / "best.keras"; }
  Path keras_2() const { return path_ / "best.keras.h5"; }
  Path history() const { return path_ / "history.csv"; }
  Path summary() const { return path_ / "summary.json"; }
  Path log() const { return path_ / "train.log"; }
  Path job_file() const { return path_ / "job.yaml"; }

 private:
  Path path_;
};

}  // namespace trainer
