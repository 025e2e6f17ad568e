#pragma once

#include "base/config.h"

namespace trainer {

/// A setting's value on one line, for people to read.
std::string in_one_line(const Config& value);

/// The same in parts: a model's layers, a list's entries, or an optimizer's name and arguments.
Names parts_of(const Config& value);

}  // namespace trainer
