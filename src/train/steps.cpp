#include "train/steps.h"

#include "device/device.h"
#include "graph/backward.h"
#include "graph/operations/elementwise.h"
#include "train/update_step.h"

namespace trainer {
namespace {

Mode mode_for(const StepRecipe& recipe, const BatchLayout& batch, const BatchShare& share,
              bool training) {
  Mode mode{training, share, activation_type(recipe.precision)};
  mode.on_gpu = recipe.device && recipe.device->info().id != "cpu";
  for (const Field& input : batch.inputs) {
    mode.input_shapes.push_back(input.sample_shape);
    mode.input_types.push_back(input.type);
    mode.input_scales.push_back(input.scale);
  }
  return mode;
}

class StepBuilder {
 public:
  StepBuilder(const StepRecipe& recipe, const BatchLayout& batch, const BatchShare& share,
              bool training)
      : recipe_(recipe),
        map_(recipe.map),
        batch_(batch),
        share_(share),
        model_(recipe.job.model.lower(graph_, mode_for(recipe, batch, share, training))) {
    graph_.place(model_.step_input, {Region::input, 0});
    for (std::size_t i = 0; i < model_.inputs.size(); ++i) {
      graph_.place(model_.inputs[i], {Region::input, batch.inputs[i].offset});
    }
    for (std::size_t v = 0; v < model_.values.size(); ++v) {
      graph_.place(model_.values[v], map_.weight(v));
    }
    for (const std::string& note : model_.notes) {
      if (recipe.device) recipe.device->add_notice(note);
    }
  }

  Graph prediction() && {
    Location results = MemoryMap::kResults;
    for (const TensorId output : model_.outputs) {
      store(graph_, output, results);
      results = results + aligned(element_count(graph_.shape(output)) * sizeof(float));
    }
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

  TensorId vector(const Field& once) {
    return graph_.source({once.sample_shape}, {{Region::input, once.offset}});
  }

  /// Stores the totals one after another.
  void measure(Location totals) {
    std::vector<Truth> truths;
    for (std::size_t k = 0; k < batch_.targets.size(); ++k) {
      Truth& truth = truths.emplace_back(Truth{field(batch_.targets[k]), field(batch_.weights[k])});
      if (!batch_.units[k]) continue;
      truth.deviation = vector(batch_.units[k]->deviation);
      truth.mean = vector(batch_.units[k]->mean);
    }
    measured_ = recipe_.job.objective.value().lower(graph_, model_, truths, share_);
    for (const TensorId sums : measured_.totals) {
      store(graph_, sums, totals);
      totals = totals + graph_.spec(sums).bytes();
    }
  }

  std::vector<Seed> seeds() {
    std::vector<Seed> all;
    for (const Measured::Part& part : measured_.parts) {
      const TensorId seed = loss_seed(graph_, step_, part.count);
      all.push_back({part.sum, part.weight == 1 ? seed : affine(graph_, seed, part.weight)});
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
  Measured measured_;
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
