#pragma once

#include "data/sources/source.h"

namespace trainer {

/// Arrays of one length as one, joined along the last axis of their samples: single numbers become
/// a row, and the scans of one patient become channels, each turned to lie on the first.
ArrayEntry stack(const std::vector<ArrayEntry>& parts, const Path& path,
                 const ImageSettings& images = {});

}  // namespace trainer
