#pragma once

#include <vector>

#include "graph/graph.h"

namespace trainer {

/// A tensor with a location can change after it was written: another tensor lies in the same place,
/// or a node with an effect works on it. A graph's edges do not show that, so whoever moves a node
/// asks here. Times are positions among the nodes.
class Mutations {
 public:
  explicit Mutations(const Graph& graph);

  /// Whether the tensor holds the same just before either time.
  bool is_unchanged(TensorId tensor, int time, int other_time) const;

  /// The earliest time at which a node's work could be done, if its inputs were there.
  int earliest(int node) const { return earliest_[node]; }

 private:
  std::vector<std::vector<int>> changes_;  ///< For each tensor, in rising order.
  std::vector<int> earliest_;
};

}  // namespace trainer
