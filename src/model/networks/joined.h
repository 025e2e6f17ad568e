#pragma once

#include "model/networks/batch_uses.h"

namespace trainer {

/// All of a recipe as one model, so that a step, a plan and a checkpoint need not tell it from any
/// other. Its inputs are the batch's, its variables are the networks' under their names, and its
/// own losses are the phases'. Its outputs only stand for the targets' shapes.
///
/// It refuses a network that nothing calls, and a phase that cannot reach what it trains.
Model join_networks(Recipe recipe, const BatchUses& uses);

}  // namespace trainer
