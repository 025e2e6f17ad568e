#include "step/steps.h"

#include "device/program.h"
#include "graph/backward.h"
#include "graph/operations/elementwise.h"
#include "graph/operations/rearrange.h"
#include "graph/packing.h"
#include "step/update.h"
#include "train/task.h"

namespace trainer {
namespace {

Mode mode_for(const StepRecipe& recipe, const BatchLayout& batch, const LocalBatch& local_batch,
              bool training) {
  Mode mode{training, local_batch, activation_type(recipe.precision)};
  mode.on_gpu = recipe.on_gpu;
  mode.local_statistics = recipe.batch_norm.is_local;
  for (const Field& input : batch.inputs) {
    mode.input_shapes.push_back(input.sample_shape);
    mode.input_types.push_back(input.type);
    mode.input_scales.push_back(input.scale);
  }
  return mode;
}

class StepBuilder {
 public:
  StepBuilder(const StepRecipe& recipe, const BatchLayout& batch, const LocalBatch& local_batch,
              bool training, MicroBatch place = {})
      : recipe_(recipe),
        map_(recipe.map),
        batch_(batch),
        local_batch_(local_batch),
        place_(place),
        model_(recipe.job.model.lower(graph_, mode_for(recipe, batch, local_batch, training))) {
    graph_.place(model_.step_input, {Region::input, 0});
    for (std::size_t i = 0; i < model_.inputs.size(); ++i) {
      graph_.place(model_.inputs[i], {Region::input, batch.inputs[i].offset});
    }
    const Optimizer& optimizer = recipe.job.optimizer;
    for (std::size_t v = 0; v < model_.values.size(); ++v) {
      const bool is_averaged =
          !training && optimizer.averaging && model_.variables[v].role == Variable::Role::trainable;
      graph_.place(model_.values[v], is_averaged ? map_.slot(optimizer.slot_names().size() - 1) +
                                                       map_.layout().offset(v)
                                                 : map_.weight(v));
    }
    for (const std::string& note : model_.notes) {
      if (recipe.device) recipe.device->add_notice(note);
    }
  }

  Graph prediction() && {
    put_outputs(MemoryMap::kResults);
    return fused();
  }

  Graph tile_evaluation() && {
    const TensorId penalties = Objective::lower_penalties(graph_, model_, local_batch_);
    store(graph_, penalties ? penalties : fill(graph_, {}, 0), MemoryMap::kResults);
    put_outputs(kTileOutputs);
    return fused();
  }

  Graph evaluation() && {
    measure(local_batch_);
    put_totals(MemoryMap::kResults);
    if (!recipe_.job.task->columns().empty()) {
      put_outputs(shown_outputs_at(*recipe_.job.objective));
      return fused();
    }
    TensorId shown = model_.outputs[0];
    const std::int64_t rows = shown_rows(without_batch(graph_.shape(shown)), local_batch_.size);
    if (rows < local_batch_.size) shown = slice(graph_, shown, 0, 0, rows);
    store(graph_, cast(graph_, shown, DataType::f32), shown_outputs_at(*recipe_.job.objective));
    return fused();
  }

  Graph training() && {
    step_ = {model_.step_input,
             graph_.source(spec_of<kernels::StepState>(), MemoryMap::kStepState)};
    put(post_requests(graph_, step_), map_.tail());
    measure(place_.is_counted ? with_peers() : local_batch_);
    put_totals(map_.tail() + kernels::kRequestCount * sizeof(float));
    put_running_statistics();
    run_backward();
    if (place_.is_last) add_update(graph_, step_, recipe_);
    return fused();
  }

  /// Also says how many counts there are.
  std::pair<Graph, std::size_t> counting() && {
    measure(with_peers());
    std::size_t counts = 0;
    for (const Measured::Part& part : measured_.parts) {
      if (const TensorId count = local_count(part)) {
        put(count, map_.counts() + counts++ * sizeof(float));
      }
    }
    return {fused(), counts};
  }

 private:
  Graph fused() {
    const FusionTarget target = recipe_.device ? fusion_target(*recipe_.device) : recipe_.fusion;
    return (recipe_.on_gpu ? pack_and_fuse : fuse)(std::move(graph_), target);
  }

  /// A count that depends on the data then shows as a sum over the ranks.
  LocalBatch with_peers() const { return {local_batch_.size, local_batch_.global_size, true}; }

  /// Null where the count is a constant.
  TensorId local_count(const Measured::Part& part) const {
    const Node* node = graph_.producer(part.count);
    return node && node->operation.as<AllReduce>() ? node->inputs[0] : TensorId{};
  }

  void put(TensorId x, Location location) {
    place_.is_first ? store(graph_, x, location) : accumulate(graph_, x, location);
  }

  /// Local statistics differ, so their proposals are averaged over ranks and micro-batches.
  void put_running_statistics() {
    for (std::size_t v = 0; v < model_.variables.size(); ++v) {
      if (model_.variables[v].role != Variable::Role::statistic) continue;
      const TensorId running_statistic =
          model_.running_statistics[v] ? model_.running_statistics[v] : model_.values[v];
      if (!recipe_.batch_norm.is_local) {
        store(graph_, running_statistic, map_.running_statistic(v));
        continue;
      }
      const float weight =
          static_cast<float>(local_batch_.size) / static_cast<float>(local_batch_.global_size);
      put(affine(graph_, running_statistic, weight), map_.running_statistic(v));
    }
  }

  void measure(const LocalBatch& local_batch) {
    std::vector<Truth> truths;
    if (model_.own_objective) {
      for (std::size_t k = 0; k < batch_.targets.size(); ++k) {
        graph_.place(model_.own_targets.at(k), {Region::input, batch_.targets[k].offset});
      }
    } else {
      truths = truths_in(graph_, batch_, local_batch_.size);
    }
    measured_ = recipe_.job.objective.value().lower(graph_, model_, truths, local_batch);
  }

  /// One after another.
  void put_totals(Location totals) {
    for (const TensorId sums : measured_.totals) {
      put(sums, totals);
      totals = totals + graph_.spec(sums).bytes();
    }
  }

  void put_outputs(Location place) {
    for (const TensorId output : model_.outputs) {
      store(graph_, output, place);
      place = place + aligned(element_count(graph_.shape(output)) * sizeof(float));
    }
  }

  std::vector<Seed> seeds() {
    std::vector<Seed> all;
    std::size_t counts = 0;
    for (const Measured::Part& part : measured_.parts) {
      const TensorId count = place_.is_counted && local_count(part)
                                 ? graph_.source({}, map_.counts() + counts++ * sizeof(float))
                                 : part.count;
      const TensorId seed = loss_seed(graph_, step_, count);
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
    const bool sums = local_batch_.has_peers && place_.is_last;
    const std::size_t local_statistics =
        recipe_.batch_norm.is_local ? layout.statistics_bytes() : 0;
    if (sums) buckets = layout.buckets(map_.tail_bytes() + local_statistics);
    auto next = buckets.begin();
    std::vector<bool> finished(variables.size());
    std::size_t first_unfinished = 0;
    differentiate(graph_, seeds(), wanted, [&](std::size_t position, TensorId gradient) {
      put(gradient, map_.gradient(variables[position]));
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
    if (sums) graph_.add_node(Operation(FinishBuckets{}), {}, {});
  }

  const StepRecipe& recipe_;
  const MemoryMap& map_;
  const BatchLayout& batch_;
  LocalBatch local_batch_;
  MicroBatch place_;
  Graph graph_;
  Lowered model_;
  StepTensors step_;
  Measured measured_;
};

}  // namespace

std::int64_t shown_rows(const Shape& output, std::int64_t samples) {
  constexpr std::int64_t kSmallOutput = 1024;
  return element_count(output) <= kSmallOutput ? samples : std::min<std::int64_t>(samples, 1);
}

Location shown_outputs_at(const Objective& objective) {
  return MemoryMap::kResults + aligned(objective.total_count() * sizeof(float));
}

std::vector<Truth> truths_in(Graph& graph, const BatchLayout& batch, std::int64_t samples) {
  const auto rows = [&](const Field& field) {
    return graph.source({with_batch(samples, field.sample_shape)}, {{Region::input, field.offset}});
  };
  const auto once = [&](const Field& field) {
    return graph.source({field.sample_shape}, {{Region::input, field.offset}});
  };
  std::vector<Truth> truths;
  for (std::size_t k = 0; k < batch.targets.size(); ++k) {
    Truth& truth = truths.emplace_back(Truth{rows(batch.targets[k])});
    truth.has_gaps = batch.targets[k].has_gaps;
    if (const std::optional<Field>& weights = batch.weights[k]) truth.weights = rows(*weights);
    if (const std::optional<Units>& units = batch.units[k]) {
      truth.deviation = once(units->deviation);
      truth.mean = once(units->mean);
    }
  }
  return truths;
}

Graph StepRecipe::training(const BatchLayout& batch, const LocalBatch& local_batch,
                           MicroBatch place) const {
  return StepBuilder(*this, batch, local_batch, true, place).training();
}

std::size_t StepRecipe::data_dependent_counts(const BatchLayout& batch) const {
  return StepBuilder(*this, batch, {0, 1}, true).counting().second;
}

Graph StepRecipe::counting(const BatchLayout& batch, const LocalBatch& local_batch,
                           MicroBatch place) const {
  return StepBuilder(*this, batch, local_batch, true, place).counting().first;
}

Graph StepRecipe::reducing_counts(std::size_t counts) const {
  Graph graph;
  const TensorSpec spec{{static_cast<std::int64_t>(counts)}};
  graph.place(graph.add(AllReduce{}, {graph.source(spec, map.counts())}, spec), map.counts());
  return graph;
}

Graph StepRecipe::evaluation(const BatchLayout& batch, const LocalBatch& local_batch) const {
  if (batch.targets.empty()) return StepBuilder(*this, batch, local_batch, false).tile_evaluation();
  return StepBuilder(*this, batch, local_batch, false).evaluation();
}

Graph StepRecipe::prediction(const BatchLayout& batch, const LocalBatch& local_batch) const {
  return StepBuilder(*this, batch, local_batch, false).prediction();
}

}  // namespace trainer
