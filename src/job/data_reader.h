#pragma once

#include "base/config.h"
#include "job/options.h"
#include "tasks/data_settings.h"

namespace trainer {

/// What finds the samples, without what a model needs of them.
DataSettings read_source(const Config& settings);
DataSettings read_data(const Config& settings);

/// Trained weights are only right for inputs that are prepared as they were in training. `saved`
/// is a checkpoint's job.
void take_data_defaults(Config& settings, const Config& saved, Command command);

}  // namespace trainer
