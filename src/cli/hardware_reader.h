#pragma once

#include "base/config.h"
#include "train/job.h"

namespace trainer {

Hardware read_hardware(const Config& settings);

}  // namespace trainer
