#pragma once

// Finds the rank that a stalled job is waiting for.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"

namespace trainer {

/// What a rank's watchdog says of it.
struct RankState {
  std::int64_t step = 0;
  double idle_seconds = 0;  ///< Since it last got anything done.
  std::string phase;        ///< What it is waiting for. Empty if nothing that it knows of.
};

/// `states` is by rank, and empty for one that has not answered. The asking rank's is there.
Error diagnose_stall(const std::vector<std::optional<RankState>>& states,
                     const std::vector<std::string>& hosts, double seconds);

}  // namespace trainer
