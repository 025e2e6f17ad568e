// The commands that run a model.

#include <fmt/format.h>

#include <algorithm>

#include "cli/commands.h"
#include "formats/yaml.h"
#include "job/job_reader.h"
#include "job/run.h"
#include "report/summary.h"

namespace trainer {
namespace {

/// With a stale job file on one host, say, the ranks would fall out of step or train on in silence.
void require_same_settings(World& world, const Config& settings) {
  Names mine;
  for (const Option& option : options()) {
    const Config* value = settings.find(option.name);
    const bool may_differ = option.name == "device" || option.name == "threads" ||
                            option.name == "gpus" || option.name.starts_with("cache-") ||
                            option.name == "loader-threads";
    const bool is_path = value && option.kind == Option::Kind::path && value->is_scalar();
    if (!value || may_differ) {
      mine.emplace_back();
    } else {
      mine.push_back(is_path ? "a path" : std::to_string(stable_hash(to_yaml(*value))));
    }
  }
  const std::vector<Names> ranks = world.all_gather(mine);
  for (std::size_t rank = 1; rank < ranks.size(); ++rank) {
    const auto differing = std::ranges::mismatch(ranks[0], ranks[rank]).in1;
    if (differing == ranks[0].end()) continue;
    throw SharedError(
        InputError(fmt::format("rank {} and rank 0 differ in the setting '{}'.", rank,
                               options()[differing - ranks[0].begin()].name),
                   "Give every rank the same flags, and every host the same job file."));
  }
}

Job job_for(const Invocation& invocation, Command command) {
  invocation.world.start_watchdog(invocation.hardware.stall_seconds);
  std::optional<Job> job;
  invocation.world.together([&] { job = read_job(invocation.settings, command); });
  require_same_settings(invocation.world, invocation.settings);
  return std::move(*job);
}

}  // namespace

ExitCode train_command(const Invocation& invocation) {
  const Job job = job_for(invocation, command_train);
  Session session = invocation.open_session();
  return train(job, session);
}

ExitCode evaluate_command(const Invocation& invocation) {
  const Job job = job_for(invocation, command_evaluate);
  Session session = invocation.open_session();
  const Evaluation result = evaluate(job, session);
  invocation.print(
      invocation.wants_json()
          ? to_json(result.samples, result.scores)
          : fmt::format("{}: {}\n", counted(result.samples, "sample"), to_string(result.scores)));
  return ExitCode::done;
}

ExitCode predict_command(const Invocation& invocation) {
  const Job job = job_for(invocation, command_predict);
  Session session = invocation.open_session();
  predict(job, session);
  return ExitCode::done;
}

}  // namespace trainer
