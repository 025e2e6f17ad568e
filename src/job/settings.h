#pragma once

#include <optional>

#include "base/log.h"
#include "job/options.h"
#include "tasks/inference.h"

namespace trainer {

/// What a command line says of the settings.
struct GivenSettings {
  Command command = command_train;
  Path job_file;
  Config flags = Config::map();
};

/// A state_dict leaves some variables to the file that the model comes from.
Config with_weights_in(Config model, const Path& file);

/// The job file that a command line means: the one named, or ./trainer.yaml, or that of the run
/// being resumed.
std::optional<Path> find_job_file(const GivenSettings& line);

/// All settings, from the weakest source to the strongest: a checkpoint or Keras file given as the
/// model, the job file, the flags. Paths are relative to the working folder, and `model` holds the
/// layers.
Config gather_settings(const GivenSettings& line, Log& log);

/// Its inputs are the job file, the model's and the weights' files, and the data.
OutputSettings read_output(const Config& settings);

/// The folder that the flags or the job file name for a run, or nothing.
std::string named_run_folder(const GivenSettings& line);

}  // namespace trainer
