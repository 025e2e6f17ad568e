#include "step/update.h"

#include "graph/operations/elementwise.h"

namespace trainer {
namespace {

void clip_norms(Graph& graph, const StepTensors& step, const StepRecipe& recipe) {
  const Optimizer& optimizer = recipe.job.optimizer;
  const VariableLayout& layout = recipe.map.layout();
  if (optimizer.global_clip_norm > 0) {
    const TensorId all = blocks(graph, {Region::gradients, 0}, layout.trainable_bytes());
    clip_norm(graph, step, all, optimizer.global_clip_norm);
  }
  if (optimizer.clip_norm == 0) return;
  for (const std::size_t v : layout.trainable()) {
    const std::size_t bytes = aligned(TensorSpec{recipe.job.model.variables()[v].shape}.bytes());
    clip_norm(graph, step, blocks(graph, recipe.map.gradient(v), bytes), optimizer.clip_norm);
  }
}

}  // namespace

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
                        .statistics = blocks(graph, map.running_statistics(), statistics_bytes)};
  const bool scales_loss = recipe.precision == Precision::fp16;
  store(graph, check_finite(graph, step, guarded, scales_loss, optimizer.rule),
        MemoryMap::kResults);
  store(graph, guarded.totals, MemoryMap::kReportedTail);

  const TensorSpec factors{{static_cast<std::int64_t>(map.rate_factor_count())}};
  Updated updated{.weights = blocks(graph, {Region::weights, 0}, trainable_bytes),
                  .gradients = guarded.gradients,
                  .rate_factors = graph.source(factors, MemoryMap::kRateFactors)};
  for (std::size_t s = 0; s < optimizer.slot_names().size(); ++s) {
    updated.slots.push_back(blocks(graph, map.slot(s), trainable_bytes));
  }
  const TensorId averages = optimizer.averaging ? updated.slots.back() : TensorId{};
  if (averages) updated.slots.pop_back();
  clip_norms(graph, step, recipe);
  update(graph, step, updated, optimizer.rule);
  if (averages) average_weights(graph, step, updated.weights, averages, *optimizer.averaging);
  if (statistics_bytes > 0) {
    commit(graph, step, guarded.statistics, blocks(graph, map.statistics(), statistics_bytes));
  }
}

}  // namespace trainer
