#pragma once

#include "report/findings.h"
#include "runtime/session.h"

namespace trainer {

/// The checks of `trainer doctor`. All ranks call it together, and all get every rank's findings.
Findings examine(World& world, const Hardware& hardware, const GpuLoader& load_gpus,
                 const std::string& command);

}  // namespace trainer
