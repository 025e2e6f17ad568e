#include "step/compiler.h"

#include <span>

#include "device/program.h"
#include "device/weight_packing.h"
#include "graph/all_reduce_schedule.h"
#include "graph/backward.h"
#include "graph/operations/elementwise.h"
#include "graph/operations/rearrange.h"
#include "step/update.h"

namespace trainer {
namespace {

Mode mode_for(const StepCompiler& compiler, const BatchLayout& batch, const LocalBatch& local_batch,
              bool training, Stage stage = {}) {
  Mode mode{training, local_batch, activation_type(compiler.precision)};
  mode.abilities = compiler.abilities;
  mode.local_statistics = compiler.batch_norm.is_local;
  for (const Field& input : batch.inputs) {
    mode.input_shapes.push_back(input.sample_shape);
    mode.input_types.push_back(input.type);
    mode.input_scales.push_back(input.scale);
  }
  for (const Field& target : batch.targets) mode.target_shapes.push_back(target.sample_shape);
  if (training) mode.phase = stage.phase;
  return mode;
}

class StepBuilder {
 public:
  StepBuilder(const StepCompiler& compiler, const BatchLayout& batch, const LocalBatch& local_batch,
              bool training, Stage stage = {})
      : compiler_(compiler),
        map_(compiler.map),
        batch_(batch),
        local_batch_(local_batch),
        stage_(stage),
        model_(compiler.spec.model.lower(graph_,
                                         mode_for(compiler, batch, local_batch, training, stage))) {
    graph_.place(model_.step_input, {Region::input, 0});
    for (std::size_t i = 0; i < model_.inputs.size(); ++i) {
      graph_.place(model_.inputs[i], {Region::input, batch.inputs[i].offset});
    }
    for (std::size_t k = 0; k < std::min(model_.own_targets.size(), batch.targets.size()); ++k) {
      graph_.place(model_.own_targets[k], {Region::input, batch.targets[k].offset});
    }
    std::vector<Location> homes = map_.weights;
    if (!training) use_averages(homes);
    for (std::size_t v = 0; v < model_.values.size(); ++v) graph_.place(model_.values[v], homes[v]);
    for (const std::string& note : model_.notes) {
      if (compiler.device) compiler.device->add_notice(note);
    }
  }

  Graph prediction() && {
    if (model_.samples) model_.outputs = {model_.samples};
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
    if (model_.has_phases) return fused();
    if (compiler_.spec.evaluates_on_host) {
      put_outputs(shown_outputs_at(phase().objective));
      return fused();
    }
    TensorId shown = model_.outputs[0];
    const std::int64_t rows = shown_rows(without_batch(graph_.shape(shown)), local_batch_.size);
    if (rows < local_batch_.size) shown = slice(graph_, shown, 0, 0, rows);
    store(graph_, cast(graph_, shown, DataType::f32), shown_outputs_at(phase().objective));
    return fused();
  }

  Graph training() && {
    step_ = {model_.step_input, graph_.source(spec_of<kernels::StepState>(), group().state)};
    put(post_requests(graph_, step_), buffers().tail);
    measure(stage_.is_counted ? with_peers() : local_batch_);
    put_totals(buffers().tail + kernels::kRequestCount * sizeof(float));
    put_running_statistics();
    run_backward();
    if (stage_.is_last) {
      add_update(graph_, step_, compiler_, stage_.phase, model_.rewritten, local_batch_.has_peers);
    }
    // With SyncBatchNorm there are no micro-batches, so all ranks have graphs with the same edges.
    if (local_batch_.has_peers && compiler_.spec.model.has_batch_statistics() &&
        !compiler_.batch_norm.is_local) {
      graph_ = schedule_all_reduces(std::move(graph_));
    }
    return fused();
  }

  /// Also says how many counts there are.
  std::pair<Graph, std::size_t> counting() && {
    measure(with_peers());
    std::size_t counts = 0;
    for (const Measured::Part& part : measured_.parts) {
      if (const TensorId count = local_count(part)) {
        put(count, buffers().counts + counts++ * sizeof(float));
      }
    }
    return {fused(), counts};
  }

 private:
  const Phase& phase() const { return compiler_.spec.phases.at(stage_.phase); }
  const MemoryMap::PhaseBuffers& buffers() const { return map_.phases.at(stage_.phase); }
  const MemoryMap::Group& group() const { return map_.groups.at(phase().group); }

  /// A group with weight averaging is evaluated on its averages.
  void use_averages(std::vector<Location>& homes) const {
    for (std::size_t g = 0; g < map_.groups.size(); ++g) {
      if (!compiler_.spec.groups[g].optimizer.averaging) continue;
      const MemoryMap::Group& averaged = map_.groups[g];
      for (std::size_t i = 0; i < averaged.variables.size(); ++i) {
        homes[averaged.variables[i]] = averaged.averages() + averaged.offsets[i];
      }
    }
  }

  Graph fused() {
    const FusionTarget target =
        compiler_.device ? fusion_target(*compiler_.device) : compiler_.fusion;
    return (compiler_.abilities.packs_weights ? pack_and_fuse : fuse)(std::move(graph_), target);
  }

  /// A count that depends on the data then shows as an all-reduce.
  LocalBatch with_peers() const { return {local_batch_.size, local_batch_.global_size, true}; }

  /// Null where the count is a constant.
  TensorId local_count(const Measured::Part& part) const {
    const Node* node = graph_.producer(part.count);
    return node && node->operation.as<AllReduce>() ? node->inputs[0] : TensorId{};
  }

  void put(TensorId x, Location location) {
    stage_.is_first ? store(graph_, x, location) : accumulate(graph_, x, location);
  }

  /// Without SyncBatchNorm they differ, and are averaged over the ranks and the micro-batches.
  void put_running_statistics() {
    for (std::size_t v = 0; v < model_.variables.size(); ++v) {
      if (model_.variables[v].role != Variable::Role::statistic) continue;
      const TensorId next =
          model_.running_statistics[v] ? model_.running_statistics[v] : model_.values[v];
      const Location place =
          buffers().running_statistics + (map_.weights[v].offset - map_.statistics.offset);
      if (!compiler_.batch_norm.is_local) {
        store(graph_, next, place);
        continue;
      }
      const float weight =
          static_cast<float>(local_batch_.size) / static_cast<float>(local_batch_.global_size);
      put(affine(graph_, next, weight), place);
    }
  }

  void measure(const LocalBatch& local_batch) {
    std::vector<Truth> truths;
    if (model_.own_targets.empty()) truths = truths_in(graph_, batch_, local_batch_.size);
    measured_ = phase().objective.lower(graph_, model_, truths, local_batch);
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
      const TensorId count = stage_.is_counted && local_count(part)
                                 ? graph_.source({}, buffers().counts + counts++ * sizeof(float))
                                 : part.count;
      const TensorId seed = loss_seed(graph_, step_, count);
      all.push_back({part.sum, part.weight == 1 ? seed : affine(graph_, seed, part.weight)});
    }
    return all;
  }

  void run_backward() {
    const std::vector<std::size_t>& offsets = group().offsets;
    TensorIds wanted;
    for (const std::size_t variable : group().variables) wanted.push_back(model_.values[variable]);

    // Buckets start in one order on all ranks, each as soon as it and those before it are whole.
    const bool reduces = local_batch_.has_peers && stage_.is_last;
    const auto buckets = std::span(group().buckets).first(reduces ? group().buckets.size() : 0);
    auto next = buckets.begin();
    std::vector<bool> finished(wanted.size());
    std::size_t first_unfinished = 0;

    differentiate(graph_, seeds(), wanted, [&](std::size_t position, TensorId gradient) {
      put(gradient, {Region::gradients, offsets[position]});
      finished[position] = true;
      while (first_unfinished < finished.size() && finished[first_unfinished]) ++first_unfinished;
      const std::size_t whole_bytes =
          first_unfinished < offsets.size() ? offsets[first_unfinished] : SIZE_MAX;
      for (; next != buckets.end() && next->end() <= whole_bytes; ++next) start_bucket(*next);
    });
    ensure(next == buckets.end(), "every bucket is started");
    if (reduces) finish_buckets();
  }

  bool narrows() const { return compiler_.spec.gradient_type != DataType::f32; }
  Location narrow_place(MemoryMap::Slice slice) const {
    return buffers().narrow_gradients + slice.offset / 2;
  }

  void start_bucket(MemoryMap::Slice bucket) {
    TensorId values = blocks(graph_, {Region::gradients, bucket.offset}, bucket.bytes);
    if (narrows()) {
      values = cast(graph_, values, compiler_.spec.gradient_type);
      graph_.place(values, narrow_place(bucket));
    }
    const auto kind =
        map_.shard.count > 1 ? CollectiveKind::reduce_scatter : CollectiveKind::all_reduce;
    graph_.add_node(Operation(StartBucket{kind}), {values}, {});
  }

  void finish_buckets() {
    const std::size_t sent = group().buckets.empty() ? 0 : group().buckets.back().end();
    const Location end =
        compiler_.batch_norm.is_local ? buffers().counts : buffers().running_statistics;
    graph_.add_node(Operation(StartBucket{}),
                    {blocks(graph_, {Region::gradients, sent}, end.offset - sent)}, {});
    graph_.add_node(Operation(FinishBuckets{}), {}, {});
    for (const MemoryMap::Part& part : group().parts) {
      const MemoryMap::Slice own = part.own.within({0, sent});
      if (!narrows() || own.bytes == 0) continue;
      const TensorSpec narrow{{static_cast<std::int64_t>(own.bytes / kAlignment), kBlockWidth},
                              compiler_.spec.gradient_type};
      graph_.place(cast(graph_, graph_.source(narrow, narrow_place(own)), DataType::f32),
                   {Region::gradients, own.offset});
    }
  }

  const StepCompiler& compiler_;
  const MemoryMap& map_;
  const BatchLayout& batch_;
  LocalBatch local_batch_;
  Stage stage_;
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

Graph StepCompiler::training(const BatchLayout& batch, const LocalBatch& local_batch,
                             Stage stage) const {
  return StepBuilder(*this, batch, local_batch, true, stage).training();
}

std::size_t StepCompiler::data_dependent_counts(const BatchLayout& batch, std::size_t phase) const {
  return StepBuilder(*this, batch, {0, 1}, true, {phase}).counting().second;
}

Graph StepCompiler::counting(const BatchLayout& batch, const LocalBatch& local_batch,
                             Stage stage) const {
  return StepBuilder(*this, batch, local_batch, true, stage).counting().first;
}

Graph StepCompiler::reducing_counts(std::size_t counts, std::size_t phase) const {
  Graph graph;
  const Location place = map.phases[phase].counts;
  const TensorId mine = graph.source({{static_cast<std::int64_t>(counts)}}, place);
  graph.place(graph.add(AllReduce{}, {mine}, graph.spec(mine)), place);
  return graph;
}

Graph StepCompiler::evaluation(const BatchLayout& batch, const LocalBatch& local_batch) const {
  if (!spec.scores(batch)) return StepBuilder(*this, batch, local_batch, false).tile_evaluation();
  return StepBuilder(*this, batch, local_batch, false).evaluation();
}

Shape StepCompiler::sample_shape(const BatchLayout& batch) const {
  Graph graph;
  const TensorId samples = spec.model.lower(graph, mode_for(*this, batch, {}, false)).samples;
  return without_batch(graph.shape(samples));
}

Graph StepCompiler::prediction(const BatchLayout& batch, const LocalBatch& local_batch) const {
  return StepBuilder(*this, batch, local_batch, false).prediction();
}

}  // namespace trainer
