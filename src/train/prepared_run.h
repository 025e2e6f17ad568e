#pragma once

#include <optional>

#include "checkpoint/recorder.h"
#include "train/validation.h"

namespace trainer {

/// A training job up to its first step: the data is open, the steps are planned, the weights are on
/// the devices, and the folder is begun. All ranks make it together.
struct PreparedRun {
  PreparedRun(const Job& given, Session& session);

  const Job& job;
  MemoryMap map;
  TrainingData data;
  Engine engine;
  std::unique_ptr<Runner> training;
  std::optional<Validation> validation;
  std::optional<Recorder> recorder;  ///< On rank 0.
  Progress progress;

 private:
  void restore(Snapshot& snapshot);
  /// Returns the limit that the plan keeps to.
  std::size_t compile();
  void upload_optimizer_settings();
};

}  // namespace trainer
