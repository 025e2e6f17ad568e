#pragma once

#include "support/run_test.h"

namespace trainer::testing {

/// A narrow ResNet under every part of Mask R-CNN, with plain SGD, on the scenes of
/// examples/shapes.
inline std::string mask_rcnn_job() {
  return R"(
model:
  - Input: {shape: [56, 72, 3]}
  - ResNet18: {name: backbone, width: 2, pyramid: true}
  - MaskRCNN: {classes: 3, max_objects: 5, channels: 4, box_units: 8, candidates: 40, proposals: 12,
               anchor_sizes: [16, 24, 32, 48, 64], sampled_anchors: 32, sampled_regions: 8,
               detections: 3}
freeze: [BatchNormalization]
augment: [RandomFlip]
optimizer: sgd
learning-rate: 0.02
data: ')" +
         source_file("examples/shapes/scenes") + "'\n";
}

}  // namespace trainer::testing
