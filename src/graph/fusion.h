#pragma once

#include <functional>

#include "graph/graph.h"

namespace trainer {

struct Attention;

/// What a device can run. The default fuses all that can be fused.
struct FusionTarget {
  /// Whether element-wise operations and reductions merge into fused groups.
  bool makes_groups = true;
  /// Whether a node could run with the epilogue that it has been given.
  std::function<bool(const Graph&, const Node&)> applies_epilogue = [](const Graph&, const Node&) {
    return true;
  };
  /// Whether it has a routine for that attention, which otherwise runs as its definition.
  std::function<bool(const Attention&)> serves_attention = [](const Attention&) { return true; };

  /// Every operation runs by itself, in a kernel that was compiled with the program.
  static FusionTarget unfused() {
    return {false, [](const Graph&, const Node&) { return false; },
            [](const Attention&) { return false; }};
  }
};

/// The same results in fewer passes over memory. Call it on the whole graph: a fused node cannot be
/// differentiated. Nodes that are not element-wise keep their order, and so do the collectives.
Graph fuse(Graph graph, const FusionTarget& target);

}  // namespace trainer
