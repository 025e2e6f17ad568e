#pragma once

#include "data/transforms/transforms.h"

namespace trainer {

/// Gives the changes of colour that state no `value_range` the input's own, and refuses a stated
/// one that does not fit it. `are_prepared` says that they meet scaled and standardised values.
Transforms fit_value_ranges(Transforms transforms, const Description& input, const Interval& seen,
                            bool are_prepared);

}  // namespace trainer
