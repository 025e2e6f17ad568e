#pragma once

#include "cli/options.h"
#include "train/job.h"

namespace trainer {

/// The loss, the metrics and the class weights, checked against the job's model.
void read_objective(const Config& settings, Command command, Job& job);

/// Spells them as a resolved job file holds them.
void record_objective(const Job& job, Config& settings);

}  // namespace trainer
