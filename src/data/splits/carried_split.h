#pragma once

#include <optional>

#include "data/splits/exposure.h"

namespace trainer {

/// Nothing where the `drawn` split validates on no sample that the model has trained on. Else a
/// flag for each index in the source: what earlier runs held out stays held out, and only samples
/// that are new are split as `split` says. Refuses data in which none is left to validate on.
/// `model` is for the message.
std::optional<std::vector<bool>> carry_split(const Population& data, const Division& drawn,
                                             const Selection::Split& split,
                                             const Exposures& earlier, const Path& model);

}  // namespace trainer
