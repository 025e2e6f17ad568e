#pragma once

#include <span>

#include "tasks/detection/needs.h"
#include "tasks/detection/object.h"

namespace trainer::detection {

/// The model's two outputs for some images: `detections` and `masks`.
class Findings {
 public:
  /// For a batch's outputs, of which each of `shapes` is one sample's.
  Findings(const std::vector<Shape>& shapes, const float* detections, const float* patches)
      : rows_(shapes[0][0]),
        patch_size_(element_count(shapes[1]) / rows_),
        detections_(detections),
        patches_(patches) {}

  /// By falling score, in the pixels of the image's file. What lies in the padding is left out.
  Objects of(std::int64_t sample, Size image, const Needs& needs) const;

 private:
  std::int64_t rows_, patch_size_;
  const float* detections_;
  const float* patches_;
};

std::vector<Shape> output_shapes(const Job& job);

}  // namespace trainer::detection
