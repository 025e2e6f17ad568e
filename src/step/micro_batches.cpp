#include "step/micro_batches.h"

#include <algorithm>

#include "step/planner.h"

namespace trainer {
namespace {

using Build = std::function<Graph(const LocalBatch&, MicroBatch)>;

/// However many runs there are, they need three graphs at most.
void add_runs(StepGraphs& step, const LocalBatch& local_batch, std::int64_t size,
              const Build& build) {
  bool has_middle = false;
  std::int64_t first = 0;
  do {
    const Range rows{first, std::min(size, local_batch.size - first)};
    first += rows.count;
    const MicroBatch place{rows.first == 0, first == local_batch.size};
    const bool is_middle = !place.is_first && !place.is_last;
    if (!is_middle || !std::exchange(has_middle, true)) {
      step.graphs.push_back(
          build({rows.count, local_batch.global_size, local_batch.has_peers}, place));
    }
    step.runs.push_back({step.graphs.size() - 1, rows});
  } while (first < local_batch.size);
}

}  // namespace

StepGraphs training_graphs(const StepRecipe& recipe, const BatchLayout& layout,
                           const LocalBatch& local_batch, std::int64_t micro_batch,
                           bool counts_first) {
  // A short batch too must keep to the room of a micro-batch.
  const BatchLayout narrow = with_capacity(layout, micro_batch);
  StepGraphs step{narrow.bytes < layout.bytes ? narrow : layout};
  const std::size_t counts = counts_first ? recipe.data_dependent_counts(step.layout) : 0;
  if (counts > 0) {
    add_runs(step, local_batch, micro_batch, [&](const LocalBatch& part, MicroBatch place) {
      return recipe.counting(step.layout, part, place);
    });
    if (local_batch.has_peers) {
      step.runs.push_back({step.graphs.size(), {}, false});
      step.graphs.push_back(recipe.reducing_counts(counts));
    }
  }
  add_runs(step, local_batch, micro_batch, [&](const LocalBatch& part, MicroBatch place) {
    place.is_counted = counts > 0;
    return recipe.training(step.layout, part, place);
  });
  return step;
}

}  // namespace trainer
