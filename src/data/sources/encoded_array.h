#pragma once

#include "data/sources/source.h"

namespace trainer {

/// The same samples, with the columns that `wanted` names numbered and encoded as it says.
/// Refuses a category that `wanted` lacks; `where` is for that message.
ArrayEntry with_categories(const ArrayEntry& entry, const std::vector<Categories>& wanted,
                           const Path& where);

}  // namespace trainer
