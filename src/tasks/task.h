#pragma once

#include "checkpoint/earlier_run.h"
#include "tasks/data_settings.h"
#include "tasks/inference.h"

namespace trainer {

/// Which model is to meet which data. Its parts must outlive the task, and the data that it opens.
struct TaskSpec {
  const Model& model;
  const std::optional<Objective>& objective;  ///< None for prediction.
  const DataSettings& data;
  const StartingPoint& start;
};

/// What a model is trained to do decides what its data looks like, which scores its outputs earn,
/// and how predictions are written.
class Task {
 public:
  explicit Task(const TaskSpec& spec) : spec_(spec) {}
  virtual ~Task() = default;

  /// The scores that its evaluators add to the objective's.
  virtual std::vector<ScoreColumn> columns() const { return {}; }
  /// The fields of a training batch, from the model and the settings alone. No data needs more
  /// memory.
  virtual BatchLayout fields_without_data() const = 0;

  // All ranks call these together.
  virtual TrainingData open_training_data(World& world, Log& log) const = 0;
  virtual std::unique_ptr<TaskData> open_test_data(World& world, Log& log) const = 0;
  virtual void predict(const TrainedModel& model, const OutputSettings& out,
                       Session& session) const = 0;

 protected:
  TaskSpec spec_;
};

// Each refuses settings that do not suit it.

/// That of most models: an array of targets for each output, and a loss between them.
std::unique_ptr<Task> supervised_task(const TaskSpec& spec);
/// Finding each object in an image, with its class, its box and its mask.
std::unique_ptr<Task> instance_segmentation_task(const TaskSpec& spec);

}  // namespace trainer
