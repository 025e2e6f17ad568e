#pragma once

// Puts a job's parts together, and runs them. All ranks call these together.

#include "job/job.h"
#include "tasks/inference.h"

namespace trainer {

ExitCode train(const Job& job, Session& session);
TrainedModel trained_model_of(const Job& job);
Evaluation evaluate(const Job& job, Session& session);

}  // namespace trainer
