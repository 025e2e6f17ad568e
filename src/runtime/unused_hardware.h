#pragma once

// What to tell a user whose launch command leaves hardware idle on rank 0's host.

#include <optional>
#include <string>

#include "comm/launcher.h"
#include "comm/placement.h"

namespace trainer {

std::optional<std::string> unused_gpu_advice(const RankReports& ranks, std::int64_t visible_gpus,
                                             const Launcher& launcher, const std::string& command);

std::optional<std::string> unused_core_advice(const RankReports& ranks,
                                              const std::vector<int>& permitted,
                                              const Launcher& launcher);

}  // namespace trainer
