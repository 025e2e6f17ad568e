#pragma once

#include <optional>

#include "graph/graph.h"

namespace trainer {

/// Nothing, unless the node is a constant or a fill.
std::optional<float> first_constant_of(const Node& node);

}  // namespace trainer
