#pragma once

// Writes the scalar program for some tensors of a graph, if one pass can compute them all.

#include <functional>
#include <optional>
#include <vector>

#include "graph/fused_group.h"
#include "graph/graph.h"

namespace trainer {

/// What a group is asked to compute. Its tensors own their memory: none is a view.
struct GroupRequest {
  /// In the graph's order. The first one's node gives the group its number of positions.
  TensorIds members;
  /// Whether the group loads a tensor. It computes all others, members or not.
  std::function<bool(TensorId)> is_loaded;
  /// Whether a tensor is also in memory, whoever writes it.
  std::function<bool(TensorId)> is_stored;
  /// Whether a loaded tensor holds, when the group runs, what that node would have read.
  std::function<bool(TensorId, const Node& reader)> is_unchanged;
};

struct BuiltGroup {
  FusedGroup group;
  TensorIds inputs;
  TensorIds outputs;  ///< The members that are stored.
};

/// Whether a group could stand in for the node.
bool is_fusible(const Graph& graph, const Node& node);

/// Nothing, where the members' broadcasts and reductions do not fit one domain.
std::optional<BuiltGroup> build_group(const Graph& graph, const GroupRequest& request);

}  // namespace trainer
