#pragma once

#include "graph/graph.h"
#include "graph/window.h"

namespace trainer {

TensorId max_pool(Graph& graph, TensorId x, const Window& window);
TensorId average_pool(Graph& graph, TensorId x, const Window& window);

}  // namespace trainer
