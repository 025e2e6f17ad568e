#include "train/job.h"

#include "train/task.h"

namespace trainer {

std::vector<ScoreColumn> score_columns(const Job& job) {
  std::vector<ScoreColumn> columns = job.objective.value().columns();
  if (job.data.validation.empty() && job.data.validation_share == 0) return columns;
  for (const std::vector<ScoreColumn>& validated : {columns, job.task->columns()}) {
    for (const ScoreColumn& column : validated) {
      columns.emplace_back(column).name = "val_" + column.name;
    }
  }
  return columns;
}

Names score_names(const Job& job) {
  Names names;
  for (const ScoreColumn& column : score_columns(job)) names.push_back(column.name);
  return names;
}

}  // namespace trainer
