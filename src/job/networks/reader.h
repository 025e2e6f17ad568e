#pragma once

// Jobs with `networks` and `phases`.

#include "job/job.h"
#include "job/options.h"
#include "model/networks/recipe.h"

namespace trainer {

/// Each network has its layers by now. Their edits are worked in, in the settings too.
Recipe read_recipe(Config& settings, std::vector<NetworkStart>& starts);

/// What a phase does not state, it takes from the job.
Optimizer phase_optimizer(const Config& phase, const Config& settings);

Job read_networks_job(Config& settings, Command command);

/// For `predict --samples`, with networks or with a model.
Job read_sampling_job(Config& settings);

}  // namespace trainer
