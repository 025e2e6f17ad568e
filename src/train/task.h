#pragma once

// What a model is trained to do decides what its data looks like, which scores its outputs earn,
// and how predictions are written. This is all that a run knows of it.

#include <memory>

#include "base/scores.h"
#include "data/description.h"
#include "data/splits/exposure.h"
#include "runtime/runner.h"

namespace trainer {

class Tiles;
struct Gallery;
struct Job;

/// Looks at the outputs of one pass of evaluation, on the host.
class Evaluator {
 public:
  virtual ~Evaluator() = default;

  /// A step of this rank. StepCompiler::evaluation says which outputs it has.
  virtual void add(const EpochIterator::Step& step) = 0;
  /// In its place, on rank 0, for an image that was joined from tiles: its first output.
  virtual void add_image(std::int64_t /*sample*/, const BatchRow& /*row*/, const Shape& /*shape*/,
                         std::span<const float> /*output*/) {}
  /// Where the ranks have shared the pass, all call it together. The pictures stay rank 0's own.
  virtual void all_reduce(World& world) = 0;
  /// On rank 0: one for each of the task's columns.
  virtual Scores scores() const { return {}; }
  /// Replaces all but the inputs.
  virtual void fill(Gallery& gallery) const = 0;
};

/// A data set, as a run uses it. It refers to its job.
class TaskData {
 public:
  struct Facts {
    Path path;
    std::int64_t distinct_samples = 0;  ///< Without --repeat.
    Path first_file;                    ///< Empty unless each sample has one.
    bool is_augmented = false;
    Descriptions descriptions;
  };

  virtual ~TaskData() = default;

  virtual const Dataset& dataset() const = 0;
  /// The feed again, where that consists of tiles whose outputs must be joined. Else null.
  virtual const Tiles* tiles() const { return nullptr; }
  virtual Facts facts() const = 0;
  virtual std::unique_ptr<Evaluator> new_evaluator() const = 0;
};

struct TrainingData {
  std::unique_ptr<TaskData> training;
  std::unique_ptr<TaskData> validation;  ///< Null if there is none.
  std::string fingerprint;               ///< Of both.
  Exposures exposures;                   ///< On rank 0. This run's is the last.
};

class Task {
 public:
  virtual ~Task() = default;

  /// The scores that its evaluators add to the objective's.
  virtual std::vector<ScoreColumn> columns() const { return {}; }
  /// The fields of a training batch, from the model and the settings alone. No data needs more
  /// memory.
  virtual BatchLayout fields_without_data(const Job& job) const = 0;

  // All ranks call these together.
  virtual TrainingData open_training_data(const Job& job, World& world, Log& log) const = 0;
  virtual std::unique_ptr<TaskData> open_test_data(const Job& job, World& world,
                                                   Log& log) const = 0;
  virtual void predict(const Job& job, Session& session) const = 0;
};

/// That of most models: an array of targets for each output, and the job's loss between them.
std::shared_ptr<const Task> supervised_task();

}  // namespace trainer
