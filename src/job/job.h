#pragma once

#include <cmath>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "checkpoint/checkpointer.h"
#include "tasks/data_settings.h"
#include "train/callbacks.h"

namespace trainer {

/// Everything that a command was asked to do, checked.
struct Job {
  Config settings;  ///< As resolved, with absolute paths and the model's layers.
  Model model;
  Names replaced;  ///< The paths of the layers that `replace` has changed.
  Path weights;    ///< Empty for fresh ones.
  std::optional<Objective> objective;
  /// For prediction: those of the loss that the model was trained with, if its file tells.
  std::vector<TargetNeeds> trained_needs;
  std::shared_ptr<const Task> task;
  DataSettings data;
  std::int64_t batch_size = 0;
  MemorySettings memory;
  Path out;
  bool overwrite = false;
  std::vector<Path> input_files;  ///< All files and folders that the settings name for reading.

  // For training only.
  Optimizer optimizer;
  LoopSettings loop;
  CallbackSettings callbacks;
  bool resume = false;
  CheckpointInterval checkpoint_every;
  bool traces = false, profiles = false;

  bool continues_a_run() const { return resume && std::filesystem::exists(out / "last.h5"); }
};

/// Ordinary training: one phase, which updates all trainable variables.
StepSpec step_spec_of(const Job& job);

/// The scores that each epoch of a training job reports, in order and without values.
Scores blank_scores(const Job& job);
/// Those and the foreground's means: all that a callback may follow.
std::vector<ScoreColumn> monitored_columns(const Job& job);

}  // namespace trainer
