#pragma once

#include "base/config.h"
#include "job/job.h"

namespace trainer {

Hardware read_hardware(const Config& settings);

}  // namespace trainer
