#pragma once

#include <vector>

#include "base/waiter.h"
#include "device/device.h"
#include "graph/graph.h"

namespace trainer {

/// Builds the kernels that programs wait for. Then it runs each of their graphs' fused groups, each
/// library call with an epilogue and each attention beside its unfused form on seeded data, unless
/// the outcome is cached.
///
/// A kind of fusion that fails is taken out of the device's `trusted`, with a notice, and the
/// programs must then be made again. It allocates at most `memory_limit`, and frees it.
void run_self_check(const std::vector<const Graph*>& graphs, Device& device,
                    std::size_t memory_limit, Waiter& waiter);

}  // namespace trainer
