#include "train/batch_sharing.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace trainer {
namespace {

Shares capacities(const SharingProblem& problem, bool with_savings) {
  const std::vector<double> answers = problem.poll([&](const StepPlanner& planner, int /*rank*/) {
    const BatchShare all{problem.batch_size, problem.batch_size, true};
    if (with_savings && planner.choose(problem.fields, all)) return static_cast<double>(all.local);
    return static_cast<double>(
        planner.largest_share(problem.fields, all, problem.batch_size, with_savings));
  });
  return {answers.begin(), answers.end()};
}

/// How long each rank takes for its share, with what its savings cost. Infinite if it cannot.
std::vector<double> times_for(const SharingProblem& problem, const Shares& shares,
                              const std::vector<double>& speeds) {
  return problem.poll([&](const StepPlanner& planner, int rank) {
    const BatchShare share{shares[rank], problem.batch_size, true};
    const std::optional<PlannedStep> step = planner.choose(problem.fields, share);
    if (!step) return HUGE_VAL;
    return static_cast<double>(share.local) / speeds[rank] *
           (1 + planner.slowdown(*step, problem.fields, share));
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
  require("--shares", std::ssize(settings.given_shares), "Give one number for each rank.");
}

Shares stated_shares(const SharingProblem& problem) {
  if (problem.settings.sharing != MemorySettings::Sharing::given) {
    return equal_shares(problem.batch_size, problem.ranks);
  }
  return shares_by_speed(problem.batch_size, problem.settings.given_shares,
                         Shares(problem.ranks, problem.batch_size))
      .value();
}

Shares balance_shares(const SharingProblem& problem, const std::vector<double>& speeds) {
  Shares best =
      shares_by_speed(problem.batch_size, speeds, Shares(problem.ranks, problem.batch_size))
          .value();
  const std::vector<double> times = times_for(problem, best, speeds);
  double best_time = std::ranges::max(times);
  const auto slowest = std::ranges::max_element(times) - times.begin();
  if (best_time == static_cast<double>(best[slowest]) / speeds[slowest]) return best;

  // The slowest rank is short of memory. It may be better off with a share that needs no savings.
  for (const bool with_savings : {false, true}) {
    if (with_savings && std::isfinite(best_time)) break;
    const auto shares =
        shares_by_speed(problem.batch_size, speeds, capacities(problem, with_savings));
    if (!shares) continue;
    const double time = std::ranges::max(times_for(problem, *shares, speeds));
    if (time >= best_time) continue;
    best = *shares;
    best_time = time;
  }
  return best;
}

}  // namespace trainer
