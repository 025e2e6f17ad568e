#pragma once

#include "report/gallery.h"
#include "tasks/detection/dataset.h"

namespace trainer::detection {

/// Detections of a lower score count for AP, but would only hide the others in a picture.
inline constexpr float kLeastDrawnScore = 0.5F;

/// An image with each object's mask, box and name drawn on, and the score of each that
/// has been found. It is shrunk to `longest_side`, if that is given.
Picture draw(const DetectionImage& image, const Objects& objects, const Categories& categories,
             bool shows_scores, std::optional<std::int64_t> longest_side = {});

}  // namespace trainer::detection
