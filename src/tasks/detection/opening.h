#pragma once

// Opening a job's data, and looking through it before the first step. All ranks call these
// together, and each looks through a part.

#include <optional>

#include "base/log.h"
#include "comm/world.h"
#include "data/splits/exposure.h"
#include "tasks/detection/scenes.h"

namespace trainer::detection {

struct TrainingScenes {
  Scenes training;
  std::optional<Scenes> validation;
  std::string fingerprint;  ///< Of both.
  Exposures exposures;      ///< On rank 0.
};

TrainingScenes open_training_scenes(const Job& job, World& world, Log& log);
Scenes open_test_scenes(const Job& job, World& world, Log& log);

}  // namespace trainer::detection
