#pragma once

// Masks in colours that come as arrays, where no header tells them from one-hot rows.

#include "data/sources/source.h"
#include "data/targets.h"

namespace trainer {

bool holds_colours(const ArrayEntry& entry, const TargetRule& rule, const MaskLabels& labels);

/// With one value for each pixel.
ArrayEntry with_joined_colours(const ArrayEntry& entry);

}  // namespace trainer
