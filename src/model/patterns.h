#pragma once

// A job's changes to the layers that fit a pattern. A pattern may hold * and ?, and fits a layer's
// name or its path within nested models; failing that, it may be a layer's type. What fits a model
// also fits all within it. A later pattern wins, and one that fits no layer is refused.

#include "base/config.h"

namespace trainer {

/// "!head" makes the layers that fit trainable again.
void freeze_layers(Config& definition, const Config& patterns);

/// `factors` maps a pattern to a factor on the learning rate.
void set_rate_factors(Config& definition, const Config& factors);

}  // namespace trainer
