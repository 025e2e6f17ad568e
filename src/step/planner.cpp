#include "step/planner.h"

#include <algorithm>

namespace trainer {
namespace {

void raise_to(PerRegion<std::size_t>& bytes, const PerRegion<std::size_t>& others) {
  for (std::size_t r = 0; r < kRegionCount; ++r) {
    bytes.values[r] = std::max(bytes.values[r], others.values[r]);
  }
}

std::int64_t parts_of(std::int64_t whole, std::int64_t part) { return (whole + part - 1) / part; }

/// How near a step comes to the limit of its memory, or to that of a tensor's size.
double fullness_of(const PlannedStep& step, std::size_t bytes, std::size_t limit) {
  std::int64_t elements = 0;
  for (const Graph& graph : step.graphs.graphs) {
    for (int t = 0; t < graph.tensor_count(); ++t) {
      elements = std::max(elements, graph.spec({t}).count());
    }
  }
  return std::max(static_cast<double>(bytes) / static_cast<double>(limit),
                  static_cast<double>(elements) / kMaxElements);
}

/// The largest count up to `most` that fits, where `fullness` answers for those that do. Each try
/// plans a whole step. Fullness is nearly a straight line, so this takes a quarter as many as
/// bisection, on which it falls back.
std::int64_t largest_within(std::int64_t most,
                            const std::function<std::optional<double>(std::int64_t)>& fullness) {
  constexpr std::int64_t kLongestLeap = 64;
  constexpr int kMostGuesses = 14;
  struct Fit {
    std::int64_t count = 0;
    double fullness = 0;
  };
  Fit good, earlier;
  std::int64_t bad = most + 1;
  std::int64_t retreat = 1 << 16;  // From a guess that was too high, by this part of the gap.
  for (int tries = 0; bad - good.count > 1; ++tries) {
    const std::int64_t gap = bad - good.count;
    auto leap = static_cast<double>(std::min(kLongestLeap * good.count, gap - 1));
    if (earlier.count > 0 && good.fullness > earlier.fullness) {
      const double each =
          (good.fullness - earlier.fullness) / static_cast<double>(good.count - earlier.count);
      leap = std::min(leap, (1 - good.fullness) / each);
    }
    std::int64_t step = tries < kMostGuesses ? static_cast<std::int64_t>(leap) : gap / 2;
    if (bad <= most) step = std::min(step, gap - gap / retreat);
    const std::int64_t count = good.count + std::max<std::int64_t>(step, 1);
    if (const std::optional<double> found = fullness(count)) {
      // Alignment would blur the slope between close neighbours.
      if (count > 2 * good.count) earlier = good;
      good = {count, *found};
    } else {
      bad = count;
      retreat = std::max<std::int64_t>(retreat / 32, 2);
    }
  }
  return good.count;
}

}  // namespace

std::int64_t largest_that(std::int64_t most, const std::function<bool(std::int64_t)>& works) {
  std::int64_t good = 0;
  std::int64_t bad = most + 1;
  while (bad - good > 1) {
    const std::int64_t count = bad > most ? std::min(4 * good + 1, most) : (good + bad) / 2;
    (works(count) ? good : bad) = count;
  }
  return good;
}

StepPlanner::StepPlanner(StepCompiler compiler, Machine machine, std::size_t limit)
    : compiler_(std::move(compiler)),
      machine_(std::move(machine)),
      limit_(limit),
      savings_(compiler_.spec.memory.savings),
      forced_savings_(savings_.only_forced()) {
  const StepSpec& spec = compiler_.spec;
  can_split_batches_ = !spec.phases.empty() && !spec.couples_samples() &&
                       (!spec.model.has_batch_statistics() || compiler_.batch_norm.group > 0);
}

void StepPlanner::reserve(const PerRegion<std::size_t>& bytes) { raise_to(reserved_, bytes); }

std::size_t StepPlanner::total(const PerRegion<std::size_t>& bytes) const {
  return device_bytes(bytes, machine_.steps_in_flight()) + machine_.scratch_bytes;
}

std::int64_t StepPlanner::forced_micro_batch() const {
  const bool has_groups =
      compiler_.batch_norm.group > 0 && compiler_.spec.model.has_batch_statistics();
  return has_groups ? compiler_.batch_norm.group : compiler_.spec.memory.micro_batch;
}

std::optional<PlannedStep> StepPlanner::fit_step(StepGraphs graphs, const Savings& savings,
                                                 Outcome outcome) const {
  PlannedStep step{.bytes = reserved_};
  step.bytes[Region::input] = std::max(step.bytes[Region::input], graphs.layout.bytes);
  for (const Graph& graph : graphs.graphs) raise_to(step.bytes, placed_bytes(graph));
  const std::size_t others = total(step.bytes) - step.bytes[Region::arena];
  const bool must_fit = outcome == Outcome::only_if_it_fits;
  if (must_fit && !fits(step)) return std::nullopt;

  std::vector<double> seconds;
  step.method.small_workspaces = false;
  for (Graph& graph : graphs.graphs) {
    graph.prune();
    const std::size_t room = limit_ - std::min(others, limit_);
    std::optional<Fitted> fitted = must_fit ? fit(graph, room, savings, machine_)
                                            : fit_or_shrink(graph, room, savings, machine_);
    if (!fitted) return std::nullopt;
    graph = std::move(fitted->graph);
    raise_to(step.bytes, fitted->bytes);
    seconds.push_back(fitted->seconds);
    step.recomputed_bytes = std::max(step.recomputed_bytes, fitted->recomputed_bytes);
    if (fitted->has_small_workspaces) step.method.small_workspaces = true;
  }
  for (const StepGraphs::Run& run : graphs.runs) step.seconds += seconds[run.graph];
  step.graphs = std::move(graphs);
  return step;
}

std::optional<PlannedStep> StepPlanner::attempt(const BatchLayout& fields,
                                                const LocalBatch& local_batch,
                                                std::int64_t micro_batch, const Savings& savings,
                                                Outcome outcome) const {
  micro_batch =
      std::clamp<std::int64_t>(micro_batch, 1, std::max<std::int64_t>(local_batch.size, 1));
  const bool splits = micro_batch < local_batch.size;
  try {
    std::optional<PlannedStep> step =
        fit_step(training_graphs(compiler_, with_capacity(fields, local_batch.size), local_batch,
                                 micro_batch, splits),
                 savings, outcome);
    if (step) step->method = {micro_batch, step->method.small_workspaces, splits};
    return step;
  } catch (const InputError&) {
    // A tensor is too large to index, or a library has no algorithm. A smaller batch may do.
    if (micro_batch == 1 || outcome == Outcome::or_the_smallest) throw;
    return std::nullopt;
  }
}

std::optional<PlannedStep> StepPlanner::split_evenly(const BatchLayout& fields,
                                                     const LocalBatch& local_batch) const {
  const std::int64_t largest = largest_within(local_batch.size - 1, [&](std::int64_t size) {
    // Three runs have all the graphs that a million would have.
    const LocalBatch few{std::min(local_batch.size, 3 * size), local_batch.global_size,
                         local_batch.has_peers};
    const std::optional<PlannedStep> step = attempt(fields, few, size, forced_savings_);
    return step ? std::optional(fullness_of(*step, total(step->bytes), limit_)) : std::nullopt;
  });
  if (largest == 0) return std::nullopt;
  const std::int64_t even = parts_of(local_batch.size, parts_of(local_batch.size, largest));
  std::optional<PlannedStep> step = attempt(fields, local_batch, even, forced_savings_);
  return step ? step : attempt(fields, local_batch, largest, forced_savings_);
}

std::optional<PlannedStep> StepPlanner::choose(const BatchLayout& fields,
                                               const LocalBatch& local_batch) const {
  if (forced_micro_batch() > 0) return attempt(fields, local_batch, forced_micro_batch(), savings_);
  if (auto step = attempt(fields, local_batch, local_batch.size, forced_savings_)) return step;

  std::optional<PlannedStep> best = attempt(fields, local_batch, local_batch.size, savings_);
  if (!may_split()) return best;
  const auto consider = [&](std::optional<PlannedStep> step) {
    if (step && (!best || step->seconds < best->seconds)) best = std::move(step);
  };
  std::optional<PlannedStep> split = split_evenly(fields, local_batch);
  // Other savings may allow larger micro-batches, or be the only way to fit any.
  const std::int64_t larger = split ? 2 * split->method.micro_batch : 1;
  consider(std::move(split));
  if (larger < local_batch.size) consider(attempt(fields, local_batch, larger, savings_));
  return best;
}

PlannedStep StepPlanner::smallest(const BatchLayout& fields, const LocalBatch& local_batch) const {
  const auto shrunk = [&](std::int64_t micro_batch) {
    StepPlanner tight = *this;
    tight.limit_ = 0;
    return tight.attempt(fields, local_batch, micro_batch, savings_, Outcome::or_the_smallest)
        .value();
  };
  if (forced_micro_batch() > 0) return shrunk(forced_micro_batch());
  if (!may_split()) return shrunk(local_batch.size);
  PlannedStep single = shrunk(1);
  // Adding up gradients takes room too, which may outweigh a few small samples.
  StepPlanner rival = *this;
  rival.limit_ = total(single.bytes) - 1;
  return rival.attempt(fields, local_batch, local_batch.size, savings_) ? shrunk(local_batch.size)
                                                                        : single;
}

PlannedStep StepPlanner::plain(const BatchLayout& fields, const LocalBatch& local_batch) const {
  const std::int64_t size = forced_micro_batch() > 0 ? forced_micro_batch() : local_batch.size;
  return attempt(fields, local_batch, size, forced_savings_, Outcome::or_the_smallest).value();
}

bool StepPlanner::allows(const Method& method, const LocalBatch& local_batch) const {
  const std::int64_t whole = std::max<std::int64_t>(local_batch.size, 1);
  if (method.small_workspaces.value_or(false) && savings_.small_workspaces == Use::never) {
    return false;
  }
  if (forced_micro_batch() > 0) return method.micro_batch == std::min(forced_micro_batch(), whole);
  return method.micro_batch == whole || (method.micro_batch > 0 && may_split());
}

double StepPlanner::slowdown(const PlannedStep& step, const BatchLayout& fields,
                             const LocalBatch& local_batch) const {
  if (step.method.micro_batch >= local_batch.size && step.recomputed_bytes == 0 &&
      step.bytes[Region::host] == 0 && !step.method.small_workspaces.value_or(false)) {
    return 0;
  }
  // The whole local batch may be too large for a graph, but its time is a straight line.
  const auto plain_seconds = [&](std::int64_t local) {
    StepGraphs whole =
        training_graphs(compiler_, with_capacity(fields, local),
                        {local, std::max(local, local_batch.global_size), local_batch.has_peers},
                        std::max<std::int64_t>(local, 1), false);
    double seconds = 0;
    for (Graph& graph : whole.graphs) {
      graph.prune();
      seconds += seconds_for(graph, machine_.speeds);
    }
    return seconds;
  };
  // A step without samples has no epilogues, so it lies a little off that line.
  const std::int64_t few = step.method.micro_batch > 1 ? 1 : 0;
  const double first = plain_seconds(few);
  const double plain =
      first + (plain_seconds(few + 1) - first) * static_cast<double>(local_batch.size - few);
  return std::max(step.seconds / plain - 1, 0.0);
}

PlannedStep StepPlanner::training(const BatchLayout& layout, const LocalBatch& local_batch,
                                  const Method& method) const {
  Savings savings = savings_;
  if (method.small_workspaces.value_or(false)) savings.small_workspaces = Use::always;
  PlannedStep step = fit_step(training_graphs(compiler_, layout, local_batch, method.micro_batch,
                                              method.counts_first),
                              savings, Outcome::or_the_smallest)
                         .value();
  step.method = {method.micro_batch, step.method.small_workspaces, method.counts_first};
  return step;
}

std::int64_t StepPlanner::largest_local_batch(const BatchLayout& fields, LocalBatch local_batch,
                                              std::int64_t most, bool with_savings) const {
  const auto local_batch_of_size = [&](std::int64_t local) {
    return LocalBatch{local, std::max(local, local_batch.global_size), local_batch.has_peers};
  };
  if (with_savings) {
    return largest_that(most, [&](std::int64_t local) {
      return choose(fields, local_batch_of_size(local)).has_value();
    });
  }
  return largest_within(most, [&](std::int64_t local) {
    const std::optional<PlannedStep> step =
        attempt(fields, local_batch_of_size(local), local, forced_savings_);
    return step ? std::optional(fullness_of(*step, total(step->bytes), limit_)) : std::nullopt;
  });
}

PlannedStep StepPlanner::inference(Inference kind, const BatchLayout& layout,
                                   const LocalBatch& local_batch) const {
  StepGraphs graphs{layout, {}, {{0, {0, local_batch.size}}}};
  graphs.graphs.push_back((compiler_.*kind)(layout, local_batch));
  const Savings savings{savings_.small_workspaces, Use::never, Use::never};
  return fit_step(std::move(graphs), savings, Outcome::or_the_smallest).value();
}

PerRegion<std::size_t> StepPlanner::least_inference(Inference kind, const BatchLayout& fields,
                                                    const LocalBatch& local_batch) const {
  StepPlanner tight = *this;
  tight.limit_ = 0;
  return tight.inference(kind, with_capacity(fields, local_batch.size), local_batch).bytes;
}

std::int64_t StepPlanner::inference_batch(Inference kind, const BatchLayout& fields,
                                          LocalBatch local_batch) const {
  const auto works = [&](std::int64_t local) {
    local_batch.size = local;
    try {
      StepGraphs graphs{with_capacity(fields, local), {}, {{0, {0, local}}}};
      graphs.graphs.push_back((compiler_.*kind)(graphs.layout, local_batch));
      const Savings savings{savings_.small_workspaces, Use::never, Use::never};
      return fit_step(std::move(graphs), savings, Outcome::only_if_it_fits).has_value();
    } catch (const InputError&) {
      return false;  // If a single sample fails too, compiling it will say why.
    }
  };
  const std::int64_t wanted = local_batch.size;
  return works(wanted) ? wanted : std::max<std::int64_t>(largest_that(wanted - 1, works), 1);
}

}  // namespace trainer
