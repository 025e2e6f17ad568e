#include "graph/fusion.h"

#include "graph/fusion/passes.h"
#include "graph/operations/neural/attention.h"

namespace trainer {
namespace {

Graph with_definitions(const Graph& graph) {
  Graph result = graph.without_nodes();
  for (Node node : graph.nodes()) {
    if (node.is_backward) result.begin_backward();
    result.set_layer(node.layer);
    node.operation.define(result, node);
    result.append(std::move(node));
  }
  return result;
}

}  // namespace

Graph fuse(Graph graph, const FusionTarget& target) {
  graph.prune();
  graph = with_plain_attention(graph, target.serves_attention);
  graph.prune();
  graph = with_epilogues(with_definitions(graph), target);
  return target.makes_groups ? with_fused_groups(graph) : graph;
}

}  // namespace trainer
