#pragma once

#include "base/files.h"
#include "base/sample.h"

namespace trainer {

/// Writes class numbers from 0 to 65,535, of shape ([depth,] height, width, 1), and returns the
/// path: `stem` and an ending. Where `original` is a NIfTI file, the mask is one too, and lies in
/// the same place in space. Otherwise it is a grey PNG, or for a volume a TIFF of many pages.
Path write_mask(const Path& stem, const Sample& mask, const Path& original = {});

}  // namespace trainer
