#pragma once

#include <cstdint>
#include <vector>

#include "base/arguments.h"

namespace trainer::mask_rcnn {

/// The layer's arguments. Counts are for one image.
struct Settings {
  explicit Settings(Arguments& arguments);

  std::int64_t classes;  ///< Without the background.
  std::int64_t max_objects;
  std::int64_t channels;
  std::int64_t box_units;
  std::vector<float> anchor_sizes;  ///< One for each level, or none for eight times its stride.
  std::vector<float> aspect_ratios;
  std::int64_t candidates;  ///< Before NMS: on each level, and among the classified boxes.
  std::int64_t proposals;
  std::int64_t sampled_anchors;
  std::int64_t sampled_regions;
  std::int64_t sampled_masks;  ///< Of the positive regions. Each row costs, used or not.
  std::int64_t detections;
  float proposal_overlap;
  float detection_overlap;
  float min_score;
};

/// A target holds each object's mask within its own box, at this size.
inline constexpr std::int64_t kTargetMaskSize = 56;

}  // namespace trainer::mask_rcnn
