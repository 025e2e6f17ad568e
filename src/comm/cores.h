#pragma once

#include <optional>
#include <vector>

namespace trainer {

// Cores are physical ones, each named by its first hardware thread: a second thread on a core adds
// nothing to convolutions.

/// Those in this process's affinity mask.
std::vector<int> bound_cores();

/// Those that it could have, had the launcher not bound it.
std::vector<int> permitted_cores();

/// The control group's limit on processor time, in cores, as `docker run --cpus` sets it.
std::optional<double> processor_quota();

}  // namespace trainer
