#pragma once

#include <optional>

#include "comm/world.h"
#include "data/dataset.h"
#include "report/log.h"
#include "train/job.h"

namespace trainer {

// All ranks call these together. Each rank opens the files itself, and checks a part of the labels.

struct TrainingData {
  Dataset training;
  std::optional<Dataset> validation;
  std::string fingerprint;  ///< Of both.
};

TrainingData open_training_data(const Job& job, World& world, Log& log);

/// With targets, if the job has an objective.
Dataset open_test_data(const Job& job, World& world, Log& log);

}  // namespace trainer
