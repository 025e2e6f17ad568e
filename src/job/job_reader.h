#pragma once

#include "job/job.h"
#include "job/options.h"

namespace trainer {

/// Checks the settings, and fills in the defaults.
Job read_job(const Config& given, Command command);

struct EditedModel {
  ModelDescription description;
  Names replaced;  ///< The paths of the layers that are new.
};

/// Reads the settings' model, and works `replace`, `freeze` and `input-shape` into it. It takes
/// those out of the settings, and leaves the edited model there, for checkpoints.
EditedModel edit_model(Config& settings);

}  // namespace trainer
