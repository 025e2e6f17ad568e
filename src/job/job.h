#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "checkpoint/checkpointer.h"
#include "tasks/sampling.h"
#include "tasks/task.h"
#include "train/callbacks.h"

namespace trainer {

/// Everything that a command was asked to do, checked.
struct Job {
  Config settings;  ///< As resolved, with absolute paths and the model's layers.
  Model model;
  StartingPoint start;
  std::optional<Objective> objective;
  DataSettings data;
  std::int64_t batch_size = 0;
  MemorySettings memory;
  OutputSettings out;

  std::optional<Model> averaged;  ///< What runs in place of `model`, for an ensemble or for flips.
  std::vector<NetworkStart> networks;  ///< Of that, or of a model with phases.
  std::vector<ParameterGroup> groups;
  std::vector<Phase> phases;              ///< None for prediction.
  std::optional<SampleRequest> sampling;  ///< For a prediction without data.

  // For training only.
  DataType gradient_type = DataType::f32;
  LoopSettings loop;
  CallbackSettings callbacks;
  CheckpointInterval checkpoint_every;
  bool traces = false, profiles = false, prints_events = false;
  Path controller;  ///< Where this rank and its controller exchange arrays. Empty without one.

  TaskSpec task_spec() const { return {model, objective, data, start}; }
  /// The one that the model asks for. It refers to the job, and refuses settings that do not suit
  /// it.
  std::unique_ptr<Task> task() const;
};

StepSpec step_spec_of(const Job& job);

/// The scores that each epoch of a training job reports, in order and without values.
Scores blank_scores(const Job& job);
/// Those and the foreground's means: all that a callback may follow.
std::vector<ScoreColumn> monitored_columns(const Job& job);

}  // namespace trainer
