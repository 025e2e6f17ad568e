#include "step/channel_sizes.h"

#include <algorithm>

#include "graph/operations/step/collective.h"

namespace trainer {

ChannelSizes channel_sizes(StepCompiler compiler, const BatchLayout& fields,
                           StepPlanner::Inference kind) {
  // A rank without samples takes part in every all-reduce, and its graph needs no library.
  compiler.device = nullptr;
  compiler.fusion = {};
  const BatchLayout layout = with_capacity(fields, 0);
  const LocalBatch local_batch{0, compiler.spec.batch_size, true};
  std::vector<Graph> graphs = kind
                                  ? std::vector{(compiler.*kind)(layout, local_batch)}
                                  : training_graphs(compiler, layout, local_batch, 1, false).graphs;
  ChannelSizes sizes;
  for (Graph& graph : graphs) {
    graph.prune();
    for (const Node& node : graph.nodes()) {
      const bool is_bucket = node.operation.as<StartBucket>() != nullptr;
      const auto* sums = node.operation.as<AllReduce>();
      if (!is_bucket && !sums) continue;
      std::size_t& largest =
          is_bucket || sums->follows_buckets ? sizes.gradients : sizes.statistics;
      largest = std::max(largest, graph.spec((is_bucket ? node.inputs : node.outputs)[0]).bytes());
    }
  }
  return sizes;
}

}  // namespace trainer
