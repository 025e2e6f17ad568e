#pragma once

#include "base/config.h"
#include "runtime/hardware.h"

namespace trainer {

Hardware read_hardware(const Config& settings);

}  // namespace trainer
