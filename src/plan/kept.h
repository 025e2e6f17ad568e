#pragma once

#include <vector>

#include "graph/graph.h"

namespace trainer {

/// A result of the forward pass that stays in the arena until backward reads it.
struct Kept {
  TensorId tensor;
  std::size_t bytes = 0;
  // Positions among the nodes.
  std::size_t made = 0;
  std::size_t last_forward_use = 0;
  std::size_t first_backward_use = 0;
};

/// In the order in which they are made.
std::vector<Kept> kept_tensors(const Graph& graph);

/// The tensor that holds the memory of a view which the forward pass made; else the tensor itself.
TensorId viewed_tensor(const Graph& graph, TensorId tensor);

}  // namespace trainer
