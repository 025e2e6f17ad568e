#pragma once

#include <cstddef>

#include "comm/world.h"
#include "device/device.h"

namespace trainer {

/// All-reduces `count` known floats over the channel, and throws unless each result is right.
/// Returns the seconds that it took.
double check_channel(Collective& channel, Device& device, World& world, std::size_t count);

}  // namespace trainer
