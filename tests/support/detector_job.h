#pragma once

#include <fmt/format.h>

#include <string>

namespace trainer::testing {

/// A job file's `model`: a Mask R-CNN of the least size, for images of 32 x 32. It keeps every
/// detection, however unsure.
inline std::string small_detector(int classes, int max_objects) {
  return fmt::format(R"(model:
  - Input: {{shape: [32, 32, 3]}}
  - Rescaling: {{scale: 1/255}}
  - Conv2D: {{name: fine, filters: 4, kernel_size: 4, strides: 4, activation: relu}}
  - Conv2D: {{name: coarse, filters: 4, kernel_size: 2, strides: 2, activation: relu}}
  - MaskRCNN: {{inputs: [fine, coarse], classes: {}, max_objects: {}, channels: 4, box_units: 8,
               anchor_sizes: [8, 12, 20], candidates: 64, proposals: 32, sampled_anchors: 16,
               sampled_regions: 8, detections: 12, min_score: 0}}
)",
                     classes, max_objects);
}

}  // namespace trainer::testing
