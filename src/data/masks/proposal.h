#pragma once

// The --labels line that a refusal offers.

#include <set>

#include "data/masks/class_masks.h"

namespace trainer {

/// Of all masks that can be read, or of the first two billion values.
/// It stops where they are too many to be classes. If many cannot be read, that is refused instead.
std::set<float> values_in_masks(const Array& masks, std::int64_t count, const ReadHint& hint,
                                int threads);

/// A remedy whose line lists all of `values`, in no more classes than the rule has.
std::string propose_labels(const std::set<float>& values, const MaskRule& rule,
                           const MaskLabels& given);

}  // namespace trainer
