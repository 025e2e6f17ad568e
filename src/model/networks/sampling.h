#pragma once

// How to get samples out of a network, as far as its calls in training show it.

#include "model/networks/recipe.h"

namespace trainer {

/// A call of the network on draws alone: its own noise, a standard normal for a latent code that
/// was sampled, and random classes for labels. Nothing where it needs other data.
std::optional<NetworkFormula> sampling_formula(const Recipe& recipe, const NamedNetwork& network);

/// The largest picture that a trained network makes, from noise if it can.
std::optional<NetworkFormula> usual_preview(const Recipe& recipe);

}  // namespace trainer
