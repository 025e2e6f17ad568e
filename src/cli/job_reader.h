#pragma once

#include "cli/options.h"
#include "train/job.h"

namespace trainer {

/// Checks the settings, and fills in the defaults.
Job read_job(const Config& given, Command command);

}  // namespace trainer
