#pragma once

// All that the loop knows of a task: its data, and the scores that its outputs earn on the host.

#include <memory>

#include "base/scores.h"
#include "data/description.h"
#include "data/splits/exposure.h"
#include "runtime/runner.h"

namespace trainer {

class Tiles;
struct Gallery;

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
  virtual void fill(Gallery& gallery) const = 0;
};

/// A data set, as a run uses it.
class TaskData {
 public:
  struct Facts {
    Path path;
    std::int64_t distinct_samples = 0;  ///< Without --repeat.
    Path first_file;                    ///< Empty unless each sample has one.
    bool is_augmented = false;
    Descriptions descriptions;
    std::string loader, loader_advice;  ///< Empty unless a Python script loads the samples.
  };

  virtual ~TaskData() = default;

  virtual const Dataset& dataset() const = 0;
  /// The dataset again, where that consists of tiles whose outputs must be joined. Else null.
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

}  // namespace trainer
