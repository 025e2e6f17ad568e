#pragma once

#include <cstddef>

#include "base/files.h"

namespace trainer {

/// What this host could give without swapping, and without passing the limit of this process's
/// control group or of one above it. `root` is for tests.
std::size_t free_host_bytes(const Path& root = "/");

}  // namespace trainer
