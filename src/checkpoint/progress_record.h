#pragma once

// A run's progress, as a checkpoint stores it.

#include "base/config.h"
#include "train/progress.h"

namespace trainer {

Config to_config(const Progress& progress);
Progress read_progress(const Config& config);

}  // namespace trainer
