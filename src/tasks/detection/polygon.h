#pragma once

#include <vector>

#include "tasks/detection/mask.h"

namespace trainer::detection {

/// COCO's tools move each corner onto a grid that is five times as fine as the pixels.
struct Corner {
  std::int32_t x = 0, y = 0;

  static constexpr double kLargestCoordinate = 100'000;
  /// From coordinates in pixels.
  static Corner nearest(double x, double y);
};

using Polygon = std::vector<Corner>;

/// The very pixels that pycocotools gives, which published scores depend on.
Mask rasterize(const Polygon& polygon, Size size);

}  // namespace trainer::detection
