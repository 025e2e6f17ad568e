#pragma once

#include <optional>
#include <vector>

#include "base/log.h"
#include "cli/command_line.h"

namespace trainer {

/// The job file that a command line means: the one named, or ./trainer.yaml, or that of the run
/// being resumed.
std::optional<Path> find_job_file(const CommandLine& line);

/// All settings, from the weakest source to the strongest: a checkpoint or Keras file given as the
/// model, the job file, the flags. Paths are relative to the working folder, and `model` holds the
/// layers.
Config gather_settings(const CommandLine& line, Log& log);

/// The job file, the model's and the weights' files and the data that those settings came with.
std::vector<Path> input_files_of(const Config& settings);

/// The folder that the flags or the job file name for a run, or nothing.
std::string named_run_folder(const CommandLine& line);

}  // namespace trainer
