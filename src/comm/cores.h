#pragma once

#include <optional>
#include <vector>

#include "base/files.h"

namespace trainer {

// Cores are physical ones, each named by its first hardware thread: a second thread on a core adds
// nothing to convolutions.

/// Those in this process's affinity mask.
std::vector<int> bound_cores();

/// Those that it could have, had the launcher not bound it.
std::vector<int> permitted_cores();

/// The least limit on processor time, in cores, of this process's control group and those above it.
/// `docker run --cpus` sets one. `root` is for tests.
std::optional<double> processor_quota(const Path& root = "/");

}  // namespace trainer
