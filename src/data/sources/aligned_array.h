#pragma once

// Laying the files of one sample on each other, by their orientation tags and their grids.

#include "data/sources/source.h"

namespace trainer {

enum class Overlap {
  exact,  ///< Pixel for pixel, as channels, masks and weights must. Anything else is refused.
  loose,  ///< Separate inputs, which may be other views, or other patients.
};

/// Each of its files is turned to lie on the one of the same index in `leader`.
ArrayEntry aligned_to(const ArrayEntry& entry, const ArrayEntry& leader, Alignment alignment,
                      Overlap overlap = Overlap::exact);

/// Whether labels for a photo were made on its stored pixels, and not on the turned picture. They
/// have `size` under their own orientation, or an unknown one where that is empty. Refuses to
/// guess; the names are for that message.
bool matches_as_stored(const Pose& labels, const Pose& photo, Alignment alignment,
                       const std::string& labels_name, const std::string& photo_name);

}  // namespace trainer
