#pragma once

#include "data/columns.h"

namespace trainer {

/// Refuses, with the reason, each transform that cannot be right for these inputs and targets.
void require_fitting_transforms(const Columns& columns);

/// The first target that is a mask, if there is one.
std::optional<std::size_t> first_mask(const Columns& columns);

}  // namespace trainer
