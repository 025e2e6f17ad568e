#pragma once

#include <memory>

#include "base/waiter.h"
#include "device/collective.h"
#include "device/device.h"

namespace trainer {

/// All-reduces a GPU's memory through pinned host memory and a channel for the host, where NCCL
/// cannot.
std::unique_ptr<Collective> stage_through_host(Device& device, std::unique_ptr<Collective> host,
                                               Waiter& waiter);

}  // namespace trainer
