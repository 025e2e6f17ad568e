#include "step/channel_sizes.h"

#include <algorithm>

#include "graph/operations/step/collective.h"

namespace trainer {

ChannelSizes channel_sizes(StepRecipe recipe, const BatchLayout& fields,
                           StepPlanner::Inference kind) {
  // A rank without samples takes part in every sum, and its graph needs no library.
  recipe.device = nullptr;
  recipe.fusion = {};
  const BatchLayout layout = with_capacity(fields, 0);
  const LocalBatch local_batch{0, recipe.job.batch_size, true};
  Graph graph = kind ? (recipe.*kind)(layout, local_batch) : recipe.training(layout, local_batch);
  graph.prune();

  ChannelSizes sizes;
  for (const Node& node : graph.nodes()) {
    const bool is_bucket = node.operation.as<StartBucket>() != nullptr;
    if (!is_bucket && !node.operation.as<AllReduce>()) continue;
    std::size_t& largest = is_bucket ? sizes.gradients : sizes.statistics;
    largest = std::max(largest, graph.spec(node.inputs[0]).bytes());
  }
  return sizes;
}

}  // namespace trainer
