#pragma once

#include "graph/graph.h"

namespace trainer {

/// Makes a training graph wait less for synchronised batch norm. All-reduces that do not depend on
/// each other become one, and in the backward pass a weight gradient is computed while each is
/// under way. Only the graph's edges decide, so all ranks arrive at the same order.
Graph schedule_all_reduces(Graph graph);

}  // namespace trainer
