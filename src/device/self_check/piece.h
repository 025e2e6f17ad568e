#pragma once

#include <string>
#include <vector>

#include "graph/graph.h"

namespace trainer {

/// One fused node, apart from its graph.
struct Piece {
  Node node;
  std::vector<TensorSpec> inputs, outputs;

  Piece(const Graph& graph, const Node& original);

  bool is_group() const;
  bool is_attention() const;
  /// All that decides what it computes.
  std::string key() const;
  /// Halves its batch or its longest axis. False if it cannot be made smaller.
  bool shrink();
};

}  // namespace trainer
