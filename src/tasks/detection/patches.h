#pragma once

// The network knows an object's mask as a patch: a small square grid, stretched over its box.

#include <span>

#include "tasks/detection/mask.h"

namespace trainer::detection {

struct Flips {
  bool horizontal = false, vertical = false;
};

/// How much of each cell the mask covers, from 0 to 255, row by row. The box is not empty.
void cut_patch(const Mask& mask, const Box& box, Flips flips, std::int64_t side,
               std::uint8_t* patch);

/// The pixels whose probability is above a half, as torchvision's paste_masks_in_image has it.
Mask paste_patch(std::span<const float> patch, const Box& box, Size image);

}  // namespace trainer::detection
