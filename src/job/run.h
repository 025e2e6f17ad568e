#pragma once

// Puts a job's parts together, and runs them. All ranks call these together.

#include "job/job.h"

namespace trainer {

ExitCode train(const Job& job, Session& session);
Evaluation evaluate(const Job& job, Session& session);
void predict(const Job& job, Session& session);

}  // namespace trainer
