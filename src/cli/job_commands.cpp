// The commands that run a model.

#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/job_reader.h"
#include "train/inference.h"
#include "train/training.h"

namespace trainer {
namespace {

Job job_for(const Invocation& invocation, Command command) {
  std::optional<Job> job;
  invocation.world.together([&] { job = read_job(invocation.settings, command); });
  return std::move(*job);
}

}  // namespace

ExitCode train_command(const Invocation& invocation) {
  const Job job = job_for(invocation, command_train);
  Session session = invocation.open_session();
  const Objective& objective = job.objective.value();
  if (objective.is_crossentropy() && !objective.from_logits && !job.model.gives_probabilities()) {
    invocation.log.note(
        "the model does not end in softmax or sigmoid, yet the loss takes its outputs for "
        "probabilities. Add the activation, or give the loss 'from_logits: true'.");
  }
  train(job, session);
  return ExitCode::done;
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
