#pragma once

#include "base/config.h"
#include "job/job.h"

namespace trainer {

/// Checked against the job's model and objective.
MemorySettings read_memory(const Config& settings, const Job& job);

}  // namespace trainer
