#pragma once

#include "data/loader/mixed_dataset.h"
#include "data/loader/tiles.h"
#include "tasks/task.h"

namespace trainer {

// All ranks call these together.

/// Scoring and predicting both go through it, so they see a large image in the same tiles.
class SupervisedData : public TaskData {
 public:
  SupervisedData(const TaskSpec& spec, ArrayDataset data, World& world, Log& log);

  const ArrayDataset& arrays() const { return data_; }
  const Dataset& dataset() const override {
    if (mixed_) return *mixed_;
    return tiles_ ? static_cast<const Dataset&>(*tiles_) : data_;
  }
  const Tiles* tiles() const override { return tiles_.get(); }
  Facts facts() const override;
  std::unique_ptr<Evaluator> new_evaluator() const override;

 private:
  TaskSpec spec_;
  ArrayDataset data_;
  std::unique_ptr<Tiles> tiles_;
  std::unique_ptr<MixedDataset> mixed_;
};

TrainingData open_training_arrays(const TaskSpec& spec, World& world, Log& log);
std::unique_ptr<SupervisedData> open_test_arrays(const TaskSpec& spec, World& world, Log& log);

}  // namespace trainer
