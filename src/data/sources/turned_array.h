#pragma once

#include "data/sources/source.h"

namespace trainer {

/// For a model that takes or gives its channels first, and whose layers have the shape `wanted`.
/// An array in that order is read with its channels last. Images and tables are left as they are.
ArrayEntry with_channels_last(const ArrayEntry& entry, const Shape& wanted);

}  // namespace trainer
