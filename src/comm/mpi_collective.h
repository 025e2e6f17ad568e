#pragma once

#include <memory>

#include "base/waiter.h"
#include "device/collective.h"

namespace trainer {

/// Sums host memory, on a communicator of its own. `finish` returns when the sums are done.
std::unique_ptr<Collective> make_mpi_collective(Waiter& waiter);

}  // namespace trainer
