#pragma once

#include <string>

#include "job/options.h"

namespace trainer {

/// The commands, in a few lines.
std::string short_usage();

/// One command's flags. That of `train`, the default, starts with the short usage.
std::string help_for(Command command);

}  // namespace trainer
