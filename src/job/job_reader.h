#pragma once

#include "job/job.h"
#include "job/options.h"

namespace trainer {

/// Checks the settings, and fills in the defaults.
Job read_job(const Config& given, Command command);

/// Works `replace`, `freeze` and `input-shape` into the settings' model, and takes them out.
/// Returns the paths of the replaced layers.
Names edit_model(Config& settings);

}  // namespace trainer
