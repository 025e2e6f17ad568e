#include "train/steps.h"

#include "graph/backward.h"
#include "graph/operations/elementwise.h"
#include "train/update_step.h"

namespace trainer {
namespace {

class StepBuilder {
 public:
  StepBuilder(const StepRecipe& recipe, const BatchLayout& batch, const BatchShare& share,
              bool training)
      : recipe_(recipe),
        map_(recipe.map),
        batch_(batch),
        share_(share),
        model_(
            recipe.job.model.lower(graph_, {training, share, activation_type(recipe.precision)})) {
    graph_.place(model_.step_input, {Region::input, 0});
    for (std::size_t i = 0; i < model_.inputs.size(); ++i) {
      graph_.place(model_.inputs[i], {Region::input, batch.inputs[i].offset});
    }
    for (std::size_t v = 0; v < model_.values.size(); ++v) {
      graph_.place(model_.values[v], map_.weight(v));
    }
  }

  Graph prediction() && {
    store(graph_, model_.outputs[0], MemoryMap::kResults);
    return std::move(graph_);
  }

  Graph evaluation() && {
    measure(MemoryMap::kResults);
    return std::move(graph_);
  }

  Graph training() && {
    step_ = {model_.step_input,
             graph_.source(spec_of<kernels::StepState>(), MemoryMap::kStepState)};
    store(graph_, post_requests(graph_, step_), map_.tail());
    measure(map_.tail() + kernels::kRequestCount * sizeof(float));
    for (std::size_t v = 0; v < model_.proposals.size(); ++v) {
      if (model_.proposals[v]) store(graph_, model_.proposals[v], map_.proposal(v));
    }
    run_backward();
    add_update(graph_, step_, recipe_);
    return std::move(graph_);
  }

 private:
  TensorId field(const std::optional<Field>& array) {
    if (!array) return {};
    return graph_.source({with_batch(share_.local, array->sample_shape)},
                         {{Region::input, array->offset}});
  }

  TensorId scalar(std::int64_t value) { return fill(graph_, {}, static_cast<float>(value)); }

  /// Stores the totals in the order that Totals reads them.
  void measure(Location totals) {
    const Objective& objective = recipe_.job.objective.value();
    const Targets targets{field(batch_.targets), field(batch_.weights), objective.ignored_class};
    loss_ = objective.lower_loss(graph_, model_.outputs[0], targets);
    std::vector<SumAndCount> measures = objective.lower_metrics(graph_, model_.outputs[0], targets);
    measures.insert(measures.begin(), loss_);
    // The penalty counts once for each sample. Ranks then add up to one penalty, for any shares.
    if (const TensorId penalty = lower_penalties(graph_, model_)) {
      penalty_sum_ = affine(graph_, penalty, static_cast<float>(share_.local));
      measures.push_back({penalty_sum_, scalar(share_.local)});
    }
    for (const SumAndCount& measure : measures) {
      store(graph_, measure.sum, totals);
      store(graph_, measure.count, totals + sizeof(float));
      totals = totals + 2 * sizeof(float);
    }
  }

  std::vector<Seed> seeds() {
    // Where labels can be ignored, only the data knows how many terms the global batch has.
    const Shape& output = recipe_.job.model.outputs()[0].shape;
    const TensorId terms = recipe_.job.objective->ignored_class
                               ? all_reduce(graph_, loss_.count, share_)
                               : scalar(share_.global * (element_count(output) / output.back()));
    std::vector<Seed> all{{loss_.sum, loss_seed(graph_, step_, terms)}};
    if (penalty_sum_) {
      all.push_back({penalty_sum_, loss_seed(graph_, step_, scalar(share_.global))});
    }
    return all;
  }

  void run_backward() {
    const VariableLayout& layout = map_.layout();
    const std::vector<std::size_t>& variables = layout.trainable();
    TensorIds wanted;
    for (const std::size_t variable : variables) wanted.push_back(model_.values[variable]);

    // Buckets start in one order on all ranks, each as soon as it and those before it are whole.
    std::vector<VariableLayout::Bucket> buckets;
    if (share_.has_peers) buckets = layout.buckets(map_.tail_bytes());
    auto next = buckets.begin();
    std::vector<bool> finished(variables.size());
    std::size_t first_unfinished = 0;
    differentiate(graph_, seeds(), wanted, [&](std::size_t position, TensorId gradient) {
      store(graph_, gradient, map_.gradient(variables[position]));
      finished[position] = true;
      while (first_unfinished < finished.size() && finished[first_unfinished]) ++first_unfinished;
      const std::size_t whole_bytes = first_unfinished < variables.size()
                                          ? layout.offset(variables[first_unfinished])
                                          : SIZE_MAX;
      for (; next != buckets.end() && next->offset + next->bytes <= whole_bytes; ++next) {
        const TensorId slice = blocks(graph_, {Region::gradients, next->offset}, next->bytes);
        graph_.add_node(Operation(StartBucket{}), {slice}, {});
      }
    });
    ensure(next == buckets.end(), "every bucket is started");
    if (share_.has_peers) graph_.add_node(Operation(FinishBuckets{}), {}, {});
  }

  const StepRecipe& recipe_;
  const MemoryMap& map_;
  const BatchLayout& batch_;
  BatchShare share_;
  Graph graph_;
  Lowered model_;
  StepTensors step_;
  SumAndCount loss_;
  TensorId penalty_sum_;
};

}  // namespace

Graph StepRecipe::training(const BatchLayout& batch, const BatchShare& share) const {
  return StepBuilder(*this, batch, share, true).training();
}

Graph StepRecipe::evaluation(const BatchLayout& batch, const BatchShare& share) const {
  return StepBuilder(*this, batch, share, false).evaluation();
}

Graph StepRecipe::prediction(const BatchLayout& batch, const BatchShare& share) const {
  return StepBuilder(*this, batch, share, false).prediction();
}

}  // namespace trainer
