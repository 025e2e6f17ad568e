#include "report/plan_rehearsal.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "device/machine.h"
#include "runtime/run_plan.h"
#include "runtime/runner.h"
#include "step/balancing.h"
#include "step/channel_sizes.h"
#include "step/memory_advice.h"
#include "train/validation.h"

namespace trainer {
namespace {

PlanReport outline(const Model& model, const std::vector<LayerShapes>& calls) {
  PlanReport report{.parameters = model.parameter_count()};
  std::map<std::string, std::size_t> first_call;
  for (const LayerShapes& call : calls) {
    first_call.try_emplace(call.owner, report.layers.size());
    report.layers.push_back({call.path, call.type, call.outputs});
  }
  for (const Variable& variable : model.variables()) {
    std::string owner = variable.path.substr(0, variable.path.rfind('/'));
    while (!first_call.contains(owner) && owner.find('/') != std::string::npos) {
      owner.resize(owner.rfind('/'));
    }
    const std::int64_t count = element_count(variable.shape);
    report.layers[first_call[owner]].parameters += count;
    if (variable.role == Variable::Role::trainable) report.trainable_parameters += count;
  }
  return report;
}

/// Returns the number of operations in a step.
std::size_t add_costs(PlanReport& report, const StepCompiler& compiler, const BatchLayout& fields) {
  Graph graph = compiler.training(with_capacity(fields, 1), {});
  graph.prune();
  std::map<std::string, std::size_t> kept = kept_by_layer(graph);
  std::map<std::string, double> flops;
  for (const Node& node : graph.nodes()) {
    flops[node.layer] += node.is_backward ? 0 : flop_count(node);
  }
  for (LayerPlan& layer : report.layers) {
    layer.kept_bytes = std::exchange(kept[layer.name], 0);
    layer.flops = std::exchange(flops[layer.name], 0);
  }
  return graph.nodes().size();
}

/// Plans for every rank, as they would for themselves.
class Rehearsal {
 public:
  Rehearsal(const StepCompiler& compiler, const DataOutline& data, const Site& site)
      : spec_(compiler.spec), data_(data), site_(site) {
    require_entries_for(spec_.memory, site.ranks);
    if (site.machine.is_gpu && site.ranks > 1) {
      nccl_bytes_ = kCommunicatorBytes * channel_sizes(compiler, data.training).used();
    }
    std::size_t usable = site.usable_bytes.value_or(SIZE_MAX);
    if (site.usable_bytes) usable -= std::min(nccl_bytes_, usable / 4);
    if (site.usable_bytes && !site.machine.is_gpu) {
      const std::int64_t samples =
          local_range(std::min(spec_.batch_size, data.samples), 0, site.ranks).count;
      usable = left_by_loader(usable, with_capacity(data.training, samples).bytes, data.loader,
                              site.ranks);
    }
    for (int rank = 0; rank < site.ranks; ++rank) {
      StepPlanner& planner = planners_.emplace_back(compiler, site.machine,
                                                    std::min(spec_.memory.limit_for(rank), usable));
      if (validates(rank)) {
        Validation::make_room(planner, *data.validation, data.samples,
                              {rank, data.validates_on_all ? site.ranks : 1});
      }
    }
    if (!can_shard(spec_, site.ranks)) return;
    if (spec_.memory.sharding == Use::always ||
        (has_limit() &&
         gains_from_sharding(problem_for(std::min(spec_.batch_size, data.samples))))) {
      for (int rank = 0; rank < site.ranks; ++rank) planners_[rank].set_shard({rank, site.ranks});
    }
  }

  bool has_limit() const { return site_.usable_bytes || !spec_.memory.limits.empty(); }

  void plan(PlanReport& report) const {
    const BatchSplit local_batches = split_for(report.batch_size);
    for (int rank = 0; rank < site_.ranks; ++rank) {
      const bool is_alike =
          rank > 1 && local_batches[rank] == local_batches[rank - 1] && same_as_before(rank);
      report.ranks.push_back(is_alike ? report.ranks.back()
                                      : plan_rank(rank, local_batches[rank], report));
    }
    try {
      if (site_.usable_bytes) require_room_to_join(data_.loader);
    } catch (const InputError& error) {
      report.refusal = error.what() + ("\n" + error.remedy());
    }
    if (has_limit()) report.fits = report.refusal.empty();
  }

  /// With equal limits, a whole number of samples for each rank.
  std::int64_t largest_plain_batch() const {
    std::int64_t batch = 0;
    for (const double local_batch : poll(
             [&](const StepPlanner&planner, int /*rank*/) {
               return static_cast<double>(planner.largest_local_batch(
                   data_.training, {1, 1, site_.ranks > 1}, Config::kLargestInteger, false));
             },
             true)) {
      batch += static_cast<std::int64_t>(local_batch);
    }
    return std::min(batch, Config::kLargestInteger);
  }

  std::string what_about(std::int64_t batch) const {
    const LocalBatch local_batch{local_range(batch, 0, site_.ranks).count, batch, site_.ranks > 1};
    const std::optional<PlannedStep> step = planners_[0].choose(data_.training, local_batch);
    if (!step) return fmt::format("Batch {} does not fit in any way.", with_commas(batch));
    const std::string savings = describe_savings(planners_[0], *step, data_.training, local_batch);
    return savings.empty()
               ? ""
               : fmt::format("At batch {}, rank 0 would use {}.", with_commas(batch), savings);
  }

 private:
  bool validates(int rank) const {
    return data_.validation && (rank == 0 || data_.validates_on_all);
  }

  bool same_as_before(int rank) const {
    return rank > 0 && planners_[rank].limit() == planners_[rank - 1].limit() &&
           planners_[rank].reserved().values == planners_[rank - 1].reserved().values;
  }

  std::vector<double> poll(const Question& question, bool ignores_rank = false) const {
    std::vector<double> answers;
    answers.reserve(site_.ranks);
    for (int rank = 0; rank < site_.ranks; ++rank) {
      answers.push_back(ignores_rank && same_as_before(rank) ? answers.back()
                                                             : question(planners_[rank], rank));
    }
    return answers;
  }

  SplitProblem problem_for(std::int64_t batch) const {
    return {spec_.memory, data_.training, batch, site_.ranks,
            [this](const Question& question) { return poll(question); }};
  }

  BatchSplit split_for(std::int64_t batch) const {
    const MemorySettings& settings = spec_.memory;
    const SplitProblem problem = problem_for(batch);
    const bool is_alike =
        std::ranges::count(settings.limits, settings.limit_for(0)) == std::ssize(settings.limits);
    return is_alike || settings.states_split()
               ? stated_split(problem)
               : balance_split(problem, std::vector<double>(site_.ranks, 1));
  }

  RankPlan plan_rank(int rank, std::int64_t samples, PlanReport& report) const {
    StepPlanner planner = planners_[rank];
    const LocalBatch local_batch{samples, report.batch_size, site_.ranks > 1};
    std::optional<PlannedStep> step = planner.choose(data_.training, local_batch);
    if (!step && report.refusal.empty()) {
      const InputError error = refuse_training(planner, data_.training, local_batch, rank);
      report.refusal = error.what() + ("\n" + error.remedy());
    }
    RankPlan result{.samples = samples};
    if (step) result.savings = describe_savings(planner, *step, data_.training, local_batch);
    if (!step) step = planner.smallest(data_.training, local_batch);
    result.micro_batch = std::min(step->method.micro_batch, samples);
    planner.reserve(step->bytes);
    if (validates(rank)) hold_validation(planner, samples, report.batch_size);
    split_up(planner, *step, result);
    if (rank == 0) result.cache = data_.loader.cache_held + data_.loader.cache_to_come;
    if (rank == 0) result.joining = data_.loader.joining;
    result.host += result.cache + result.joining;
    if (has_limit()) result.limit = planner.limit();
    return result;
  }

  void hold_validation(StepPlanner& planner, std::int64_t samples, std::int64_t batch) const {
    if (spec_.couples_samples()) return;  // It has had its whole batch from the start.
    LocalBatch local_batch{std::max<std::int64_t>(samples, 1), batch,
                           data_.validates_on_all && site_.ranks > 1};
    local_batch.size =
        planner.inference_batch(&StepCompiler::evaluation, *data_.validation, local_batch);
    planner.reserve(planner
                        .inference(&StepCompiler::evaluation,
                                   with_capacity(*data_.validation, local_batch.size), local_batch)
                        .bytes);
  }

  void split_up(const StepPlanner& planner, const PlannedStep& step, RankPlan& rank) const {
    const PerRegion<std::size_t>& bytes = planner.reserved();
    const std::size_t in_flight = site_.machine.steps_in_flight();
    std::size_t with_workspaces = 0;
    std::size_t without = 0;
    for (const Graph& graph : step.graphs.graphs) {
      with_workspaces =
          std::max(with_workspaces, live_bytes(graph, workspaces_of(graph, site_.machine)));
      without = std::max(without, live_bytes(graph, {}));
    }
    rank.arena = bytes[Region::arena];
    rank.live = with_workspaces;
    rank.weights = bytes[Region::weights];
    rank.gradients = bytes[Region::gradients];
    rank.optimizer = bytes[Region::optimizer];
    rank.activations = bytes[Region::arena] - (with_workspaces - without);
    rank.workspace = with_workspaces - without + site_.machine.scratch_bytes;
    rank.input = in_flight * bytes[Region::input] + bytes[Region::results];
    if (site_.machine.is_gpu) rank.reserve = kCudaContextBytes + nccl_bytes_;

    const std::size_t batch_bytes = with_capacity(data_.training, rank.samples).bytes;
    const std::size_t snapshot = bytes[Region::weights] + bytes[Region::optimizer];
    rank.decoding = data_.loader.decoding;
    rank.loader = data_.loader.threads + rank.decoding;
    rank.host = kProcessBytes + (site_.machine.is_gpu ? kCudaHostBytes : 0) + snapshot +
                bytes[Region::host] + batch_bytes * Runner::ring_depth(batch_bytes, in_flight) +
                rank.loader;
  }

  const StepSpec& spec_;
  const DataOutline& data_;
  const Site& site_;
  std::size_t nccl_bytes_ = 0;
  std::vector<StepPlanner> planners_;
};

}  // namespace

PlanReport outline_model(const Model& model) { return outline(model, model.describe()); }

PlanReport report_plan(const StepSpec& spec, const DataOutline& data, const Site& site, Log& log) {
  const StepCompiler compiler{spec, site.precision, nullptr, site.machine.abilities,
                              site.machine.fusion};
  Mode mode{.training = true,
            .activations = activation_type(site.precision),
            .abilities = compiler.abilities};
  for (const Field& input : data.training.inputs) mode.input_shapes.push_back(input.sample_shape);
  for (const Field& target : data.training.targets) {
    mode.target_shapes.push_back(target.sample_shape);
  }
  Graph graph;
  const Lowered lowered = spec.model.lower(graph, mode);
  for (const std::string& note : lowered.notes) log.note(note);

  PlanReport report = outline(spec.model, spec.model.describe(mode.input_shapes));
  report.device = site.device_name;
  report.precision = name_of(site.precision);
  report.batch_size = std::min(spec.batch_size, data.samples);
  // Asking cuDNN about other batches than the job's would fill the card with its trials.
  StepCompiler rough = compiler;
  Site estimated = site;
  if (site.machine.is_gpu) {
    rough.fusion = absent_gpu().fusion;
    estimated.machine.workspace_bytes = absent_gpu().workspace_bytes;
  }
  const std::size_t operations = add_costs(report, rough, data.training);

  const Rehearsal rehearsal(compiler, data, site);
  rehearsal.plan(report);
  if (!rehearsal.has_limit()) return report;
  const Rehearsal search(rough, data, estimated);
  const std::int64_t largest = std::min(search.largest_plain_batch(), data.samples);
  report.holds_all_samples = largest == data.samples;
  report.largest_plain_batch = largest;
  // That advice plans the step some hundred times more.
  constexpr std::size_t kMostOperationsForAdvice = 5'000;
  if (operations <= kMostOperationsForAdvice && largest >= report.batch_size &&
      largest < data.samples && 2 * largest <= Config::kLargestInteger) {
    report.larger_batch = search.what_about(std::min(2 * largest, data.samples));
  }
  return report;
}

}  // namespace trainer
