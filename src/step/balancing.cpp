#include "step/balancing.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace trainer {
namespace {

BatchSplit capacities(const SplitProblem& problem, bool with_savings) {
  const std::vector<double> answers = problem.poll([&](const StepPlanner& planner, int /*rank*/) {
    const LocalBatch all{problem.batch_size, problem.batch_size, true};
    if (with_savings && planner.choose(problem.fields, all)) return static_cast<double>(all.size);
    return static_cast<double>(
        planner.largest_local_batch(problem.fields, all, problem.batch_size, with_savings));
  });
  return {answers.begin(), answers.end()};
}

/// How long each rank takes for its local batch, with what its savings cost. Infinite if it cannot.
std::vector<double> times_for(const SplitProblem& problem, const BatchSplit& local_batches,
                              const std::vector<double>& speeds) {
  return problem.poll([&](const StepPlanner& planner, int rank) {
    const LocalBatch local_batch{local_batches[rank], problem.batch_size, true};
    const std::optional<PlannedStep> step = planner.choose(problem.fields, local_batch);
    if (!step) return HUGE_VAL;
    return static_cast<double>(local_batch.size) / speeds[rank] *
           (1 + planner.slowdown(*step, problem.fields, local_batch));
  });
}

}  // namespace

void require_entries_for(const MemorySettings& settings, int ranks) {
  const auto require = [&](const char* flag, std::int64_t entries, const char* remedy) {
    if (entries == 0 || entries == ranks) return;
    throw InputError(fmt::format("{} lists {}, but the job has {}.", flag,
                                 counted(entries, "value"), counted(ranks, "rank")),
                     remedy);
  };
  require("--memory-limit", settings.limits.size() == 1 ? 0 : std::ssize(settings.limits),
          "Give one size for all ranks, or one for each.");
  require("--shares", std::ssize(settings.given_split), "Give one number for each rank.");
}

BatchSplit stated_split(const SplitProblem& problem) {
  if (problem.settings.split_by != MemorySettings::SplitBy::given) {
    return even_split(problem.batch_size, problem.ranks);
  }
  return split_by_speed(problem.batch_size, problem.settings.given_split,
                        BatchSplit(problem.ranks, problem.batch_size))
      .value();
}

bool can_shard(const StepSpec& spec, int ranks) {
  return ranks > 1 && spec.memory.sharding != Use::never &&
         std::ranges::any_of(spec.groups, [](const ParameterGroup& group) {
           return group.optimizer.rule_slot_count() > 0;
         });
}

bool gains_from_sharding(const SplitProblem& problem) {
  constexpr double kRefused = 1e9, kNoticeable = 0.005;
  const BatchSplit split = stated_split(problem);
  const auto worst_slowdown = [&](bool is_sharded) {
    return std::ranges::max(problem.poll([&](StepPlanner planner, int rank) {
      if (is_sharded) planner.set_shard({rank, problem.ranks});
      const LocalBatch local_batch{split[rank], problem.batch_size, true};
      const std::optional<PlannedStep> step = planner.choose(problem.fields, local_batch);
      return step ? planner.slowdown(*step, problem.fields, local_batch) : kRefused;
    }));
  };
  const double replicated = worst_slowdown(false);
  return replicated == kRefused ||
         (replicated > kNoticeable && worst_slowdown(true) < replicated - kNoticeable);
}

BatchSplit balance_split(const SplitProblem& problem, const std::vector<double>& speeds) {
  BatchSplit best =
      split_by_speed(problem.batch_size, speeds, BatchSplit(problem.ranks, problem.batch_size))
          .value();
  const std::vector<double> times = times_for(problem, best, speeds);
  double best_time = std::ranges::max(times);
  const auto slowest = std::ranges::max_element(times) - times.begin();
  if (best_time == static_cast<double>(best[slowest]) / speeds[slowest]) return best;

  // The slowest rank is short of memory. It may be better off with a local batch that needs no
  // savings.
  for (const bool with_savings : {false, true}) {
    if (with_savings && std::isfinite(best_time)) break;
    const auto local_batches =
        split_by_speed(problem.batch_size, speeds, capacities(problem, with_savings));
    if (!local_batches) continue;
    const double time = std::ranges::max(times_for(problem, *local_batches, speeds));
    if (time >= best_time) continue;
    best = *local_batches;
    best_time = time;
  }
  return best;
}

}  // namespace trainer
