#pragma once

#include "base/files.h"
#include "base/sample.h"

namespace trainer {

/// The ending of a mask with so many axes of space. Where `original` is a NIfTI file, the mask is
/// one too, and lies in the same place in space. Otherwise it is a grey PNG, or for a volume a TIFF
/// of many pages.
const char* mask_ending(std::size_t axes, const Path& original = {});

/// Writes class numbers from 0 to 65,535, of shape ([depth,] height, width, 1), in that format.
void write_mask(const Path& path, const Sample& mask, const Path& original = {});

}  // namespace trainer
