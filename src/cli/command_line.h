#pragma once

#include "base/config.h"
#include "base/files.h"
#include "job/options.h"

namespace trainer {

struct CommandLine {
  Command command = command_train;
  Path job_file;
  Config flags = Config::map();
  bool wants_help = false;
  bool wants_version = false;
  bool wants_out = false;  ///< --print-out, for scripts that start runs.

  /// `arguments` does not include the program's name.
  static CommandLine parse(const Names& arguments);
};

}  // namespace trainer
