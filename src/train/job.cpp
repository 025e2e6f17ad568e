#include "train/job.h"

namespace trainer {

Names score_names(const Job& job) {
  Names names;
  for (const ScoreColumn& column : job.objective.value().columns()) names.push_back(column.name);
  if (job.data.validation.empty() && job.data.validation_share == 0) return names;
  for (const std::string& name : Names(names)) names.push_back("val_" + name);
  return names;
}

}  // namespace trainer
