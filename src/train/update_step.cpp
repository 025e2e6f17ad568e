#include "train/update_step.h"

#include "graph/operations/elementwise.h"

namespace trainer {

TensorId blocks(Graph& graph, Location location, std::size_t bytes) {
  return graph.source({{static_cast<std::int64_t>(bytes / kAlignment), kBlockWidth}}, location);
}

void add_update(Graph& graph, const StepTensors& step, const StepRecipe& recipe) {
  const MemoryMap& map = recipe.map;
  const Optimizer& optimizer = recipe.job.optimizer;
  const std::size_t trainable_bytes = map.layout().trainable_bytes();
  const std::size_t statistics_bytes = map.layout().statistics_bytes();
  const Guarded guarded{.totals = graph.source({{map.tail_count()}}, map.tail()),
                        .gradients = blocks(graph, {Region::gradients, 0}, trainable_bytes),
                        .statistics = blocks(graph, map.proposals(), statistics_bytes)};
  const kernels::GateRule rule{recipe.precision == Precision::fp16, optimizer.rule.beta_1,
                               optimizer.rule.beta_2};
  store(graph, gate(graph, step, guarded, rule), MemoryMap::kResults);
  store(graph, guarded.totals, MemoryMap::kReportedTail);

  const TensorSpec factors{{static_cast<std::int64_t>(map.rate_factor_count())}};
  Updated updated{.weights = blocks(graph, {Region::weights, 0}, trainable_bytes),
                  .gradients = guarded.gradients,
                  .rate_factors = graph.source(factors, MemoryMap::kRateFactors)};
  for (std::size_t s = 0; s < optimizer.slot_names().size(); ++s) {
    updated.slots.push_back(blocks(graph, map.slot(s), trainable_bytes));
  }
  update(graph, step, updated, optimizer.rule);
  if (statistics_bytes > 0) {
    commit(graph, step, guarded.statistics, blocks(graph, map.statistics(), statistics_bytes));
  }
}

}  // namespace trainer
