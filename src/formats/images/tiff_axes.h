#pragma once

// The axes of a TIFF stack, as ImageJ, OME or tifffile state them in its first description.

#include <string>
#include <vector>

#include "formats/images/decoders.h"

namespace trainer {

struct TiffAxis {
  char letter;  ///< Z, T, C, Y, X, S for a pixel's samples, or Q where it is not stated.
  std::int64_t size;
};

struct TiffStack {
  std::int64_t pages, height, width, samples;
  std::uint64_t page_bytes;
  bool is_planar;
  std::string description;
};

struct TiffAxes {
  std::vector<TiffAxis> axes;  ///< The slowest first.
  /// They describe an array in which a page's samples come before its rows.
  bool has_planes = false;
};

TiffAxes stated_axes(const TiffStack& stack, const ImageFile& file);

/// From (pages, height, width, samples) to an image or a volume with its channels last.
void place_axes(const TiffAxes& stated, const ImageRequest& request, const ImageFile& file,
                Sample& image);

}  // namespace trainer
