#include "train/job.h"

namespace trainer {

Names score_names(const Job& job) {
  Names names{"loss"};
  for (const std::string& metric : job.objective.value().metrics) names.push_back(metric);
  if (job.data.validation.empty() && job.data.validation_share == 0) return names;
  for (const std::string& name : Names(names)) names.push_back("val_" + name);
  return names;
}

}  // namespace trainer
