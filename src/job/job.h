#pragma once

#include <cmath>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "base/files.h"
#include "base/precision.h"
#include "base/scores.h"
#include "objective/objective.h"
#include "step/memory_settings.h"
#include "step/optimizer.h"
#include "tasks/data_settings.h"
#include "train/callbacks.h"

namespace trainer {

class Task;

/// Where and how a job computes. None of it changes what is computed, beyond rounding.
struct Hardware {
  enum class DeviceKind { automatic, cpu, cuda };
  enum class Transport { automatic, nccl, mpi };

  DeviceKind device = DeviceKind::automatic;
  Transport transport = Transport::automatic;
  std::optional<Precision> precision;
  std::optional<int> threads;
  std::vector<int> gpus;  ///< The visible GPUs that may be used. Empty for all.
  double connect_seconds = 0;
  bool tune = false;
  bool cuda_graph = false;
  bool channels_first = false;
  double stall_seconds = 300;
};

/// Either is zero where it is not set.
struct CheckpointInterval {
  std::int64_t steps = 0;
  double seconds = 0;
};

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
  Callbacks callbacks;
  std::optional<std::int64_t> epochs, max_steps;
  std::uint64_t seed = 0;
  bool shuffle = true;
  bool resume = false;
  bool validates_on_all = false;
  CheckpointInterval checkpoint_every;
  double time_limit = INFINITY;  ///< In seconds.
  bool traces = false, profiles = false;

  bool continues_a_run() const { return resume && std::filesystem::exists(out / "last.h5"); }
};

/// The scores that each epoch of a training job reports, in order.
std::vector<ScoreColumn> score_columns(const Job& job);
Names score_names(const Job& job);
/// The same, without values.
Scores blank_scores(const Job& job);
/// Those and the foreground's means: all that a callback may follow.
std::vector<ScoreColumn> monitored_columns(const Job& job);

}  // namespace trainer
