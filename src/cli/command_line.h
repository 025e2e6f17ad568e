#pragma once

#include "job/settings.h"

namespace trainer {

struct CommandLine : GivenSettings {
  bool wants_help = false;
  bool wants_version = false;
  bool wants_out = false;  ///< --print-out, for scripts that start runs.

  /// `arguments` does not include the program's name.
  static CommandLine parse(const Names& arguments);
};

/// The commands, in a few lines.
std::string short_usage();

/// One command's flags. That of `train`, the default, starts with the short usage.
std::string help_for(Command command);

}  // namespace trainer
