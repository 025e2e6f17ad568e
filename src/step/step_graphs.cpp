#include "step/step_graphs.h"

#include <algorithm>
#include <utility>

namespace trainer {
namespace {

using BuildStage = std::function<Graph(const LocalBatch&, Stage)>;

/// However many runs there are, they need three graphs at most.
void add_runs(StepGraphs& step, const LocalBatch& whole, std::int64_t size, Stage stage,
              const BuildStage& build) {
  bool has_middle = false;
  std::int64_t first = 0;
  do {
    const Range rows{first, std::min(size, whole.size - first)};
    first += rows.count;
    stage.is_first = rows.first == 0;
    stage.is_last = first == whole.size;
    const bool is_middle = !stage.is_first && !stage.is_last;
    if (!is_middle || !std::exchange(has_middle, true)) {
      step.graphs.push_back(build({rows.count, whole.global_size, whole.has_peers}, stage));
    }
    step.runs.push_back({step.graphs.size() - 1, rows, stage.phase});
  } while (first < whole.size);
}

}  // namespace

BatchLayout with_capacity(const BatchLayout& fields, std::int64_t samples) {
  return fields.placed(samples, sizeof(kernels::StepInput));
}

StepGraphs training_graphs(const StepCompiler& compiler, const BatchLayout& layout,
                           const LocalBatch& local_batch, std::int64_t micro_batch,
                           bool counts_first) {
  // A short batch too must keep to the room of a micro-batch.
  const BatchLayout narrow = with_capacity(layout, micro_batch);
  StepGraphs step{narrow.bytes < layout.bytes ? narrow : layout};

  std::uint64_t pass = 0;
  for (std::size_t phase = 0; phase < compiler.spec.phases.size(); ++phase) {
    const std::vector<StepGraphs::Run> earlier = std::exchange(step.runs, {});
    const std::size_t counts =
        counts_first ? compiler.data_dependent_counts(step.layout, phase) : 0;
    if (counts > 0) {
      add_runs(step, local_batch, micro_batch, {phase}, [&](const LocalBatch& part, Stage stage) {
        return compiler.counting(step.layout, part, stage);
      });
    }
    if (counts > 0 && local_batch.has_peers) {
      step.runs.push_back({step.graphs.size(), {}, phase, false});
      step.graphs.push_back(compiler.reducing_counts(counts, phase));
    }
    add_runs(step, local_batch, micro_batch, {.phase = phase, .is_counted = counts > 0},
             [&](const LocalBatch& part, Stage stage) {
               return compiler.training(step.layout, part, stage);
             });
    const std::vector<StepGraphs::Run> once = std::exchange(step.runs, earlier);
    for (std::int64_t repeat = 0; repeat < compiler.spec.phases[phase].repeats; ++repeat, ++pass) {
      for (const StepGraphs::Run& run : once) step.runs.emplace_back(run).pass = pass;
    }
  }
  return step;
}

}  // namespace trainer
