#pragma once

#include <memory>

#include "base/waiter.h"
#include "device/collective.h"

namespace trainer {

/// All-reduces host memory, on a communicator of its own. All ranks make it together.
/// Where `crosses_hosts`, a thread keeps the network busy while backward goes on.
std::unique_ptr<Collective> make_mpi_collective(Waiter& waiter, bool crosses_hosts);

}  // namespace trainer
