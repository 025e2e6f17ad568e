#include "job/job.h"

#include <cmath>

namespace trainer {
namespace {

std::vector<ScoreColumn> score_columns(const Job& job) {
  std::vector<ScoreColumn> columns = job.objective.value().columns();
  if (!job.data.has_validation()) return columns;
  for (const std::vector<ScoreColumn>& validated : {columns, job.task()->columns()}) {
    for (const ScoreColumn& column : validated) {
      columns.emplace_back(column).name = "val_" + column.name;
    }
  }
  return columns;
}

}  // namespace

std::unique_ptr<Task> Job::task() const {
  const std::optional<OwnObjective>& own = model.own_objective();
  if (!own) return supervised_task(task_spec());
  ensure(own->task == "instance segmentation", "a layer's task is a known one");
  return instance_segmentation_task(task_spec());
}

StepSpec step_spec_of(const Job& job) {
  return {
      job.averaged.value_or(job.model), job.groups,       job.phases, job.batch_size, job.memory,
      !job.task()->columns().empty(),   job.gradient_type};
}

Scores blank_scores(const Job& job) {
  Scores scores;
  for (const ScoreColumn& column : score_columns(job)) {
    scores.push_back({column.name, NAN, column.is_of_one_class, column.is_background});
  }
  return scores;
}

std::vector<ScoreColumn> monitored_columns(const Job& job) {
  std::vector<ScoreColumn> columns = score_columns(job);
  const Scores plain = blank_scores(job);
  for (const Score& score : with_foreground(plain)) {
    if (!find_score(plain, score.name)) columns.push_back({score.name, true});
  }
  return columns;
}

}  // namespace trainer
