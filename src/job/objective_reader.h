#pragma once

#include "job/job.h"
#include "job/options.h"

namespace trainer {

/// The losses, metrics and class weights, and who validates, checked against the job's model.
void read_objective(const Config& settings, Command command, Job& job);

/// For prediction: what the loss that the model was trained with needed, if that is known.
std::vector<TargetNeeds> read_trained_needs(const Config& settings, const Model& model);

/// Spells them as a resolved job file holds them.
void record_objective(Config& settings);

}  // namespace trainer
