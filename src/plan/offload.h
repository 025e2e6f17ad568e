#pragma once

#include <cstddef>

#include "graph/graph.h"

namespace trainer {

/// Moves kept activations to Region::host as soon as they are made, and fetches each back before
/// backward reads it. It takes the earliest ones, which wait longest, up to `fraction` of all
/// bytes. Each copy has `lead` operations to hide behind, and holds its device memory for that
/// long.
Graph offload(const Graph& graph, double fraction, std::size_t lead);

}  // namespace trainer
