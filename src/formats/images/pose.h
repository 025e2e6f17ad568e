#pragma once

// Where a file's header puts its pixels: by an orientation tag, or on a grid in space or on a map.

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "base/files.h"
#include "formats/axes.h"

namespace trainer {

/// From a pixel's indices, and a 1, to the place of its centre.
using Affine = std::array<std::array<double, 4>, 3>;

struct Pose {
  Shape size;  ///< As it is decoded, without a stack's pages and the channels. Empty if unknown.
  int orientation = 1;  ///< EXIF's, from 1 to 8. The decoder has applied it.
  std::optional<Affine> grid;
  bool is_grey_stack = false;   ///< A TIFF of several pages, with one plain number a pixel.
  std::vector<double> spacing;  ///< Of its pixels along each axis, in millimetres. Or empty.
};

/// From the header alone. A file that is damaged states nothing: it is named when it is decoded.
/// A folder is a DICOM series, and is refused if its slices make no volume.
Pose pose_of(const Path& path);
Pose pose_of(std::string_view bytes);

/// Of an image that was decoded with the orientation `from`, as if it had been tagged `to`.
void reorient(Sample& image, int from, int to);

inline bool swaps_height_and_width(int orientation) { return orientation >= 5; }

struct GridMatch {
  AxisOrder order;  ///< The transposes and flips that lay one on the other.
  /// Else what keeps them apart: "lies at an angle to", which the other's name completes.
  std::string flaw;
};
/// Both have a grid and as many axes. Those of different sizes must cover the same space.
GridMatch match_grids(const Pose& own, const Pose& other);

/// Whether it is what a program writes that was given an array, and at most `other`'s spacing.
bool is_default_grid(const Affine& grid, const Affine& other);

}  // namespace trainer
