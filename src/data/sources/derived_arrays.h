#pragma once

// Arrays that are made of others as they are read.

#include "data/sources/source.h"

namespace trainer {

/// For a model that takes or gives its channels first, and whose layers have the shape `wanted`.
/// An array in that order is read with its channels last. Images and tables are left as they are.
ArrayEntry with_channels_last(const ArrayEntry& entry, const Shape& wanted);

/// The same samples, with the columns that `wanted` names numbered and encoded as it says.
/// Refuses a category that `wanted` lacks; `where` is for that message.
ArrayEntry with_categories(const ArrayEntry& entry, const std::vector<Categories>& wanted,
                           const Path& where);

/// Arrays of one length as one, joined along the last axis of their samples: single numbers become
/// a row, and the scans of one patient become channels, each turned to lie on the first.
ArrayEntry stack(const std::vector<ArrayEntry>& parts, const Path& path,
                 const ImageSettings& images = {});

}  // namespace trainer
