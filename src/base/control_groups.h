#pragma once

#include <string_view>
#include <vector>

#include "base/files.h"

namespace trainer {

struct ControlGroup {
  Path folder;
  int version = 2;
};

/// This process's group for a controller such as "cpu", and all groups above it, whose limits hold
/// too. `root` is for tests.
std::vector<ControlGroup> control_groups(std::string_view controller, const Path& root);

}  // namespace trainer
