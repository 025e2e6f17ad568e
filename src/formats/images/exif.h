#pragma once

#include <string_view>

#include "base/sample.h"

namespace trainer {

/// The orientation in a block of EXIF data, from 1 to 8. It is 1, upright, where there is none.
int exif_orientation(std::string_view exif);

inline bool swaps_height_and_width(int orientation) { return orientation >= 5; }

/// Turns an image, or each page of a stack, as a viewer would show it.
void turn_upright(Sample& image, int orientation);

}  // namespace trainer
