#include "tasks/detection/findings.h"

#include <cmath>

#include "tasks/detection/patches.h"

namespace trainer::detection {

Objects Findings::of(std::int64_t sample, Size image, const Needs& needs) const {
  Objects objects;
  for (std::int64_t i = sample * rows_; i < (sample + 1) * rows_; ++i) {
    const float* row = detections_ + i * kDetectionColumns;
    const float score = row[4], label = row[5];
    const Box box =
        Box{row[0], row[1], row[2], row[3]}.resized(needs.fitted(image), image).within(image);
    const bool is_class = label >= 1 && label <= static_cast<float>(needs.classes);
    if (!is_class || !std::isfinite(score) || box.is_empty()) continue;
    const std::span patch(patches_ + i * patch_size_, patch_size_);
    objects.push_back({.box = box,
                       .mask = paste_patch(patch, box, image),
                       .category = std::lround(label) - 1,
                       .score = score});
  }
  return objects;
}

std::vector<Shape> output_shapes(const Job& job) {
  return {job.model.outputs().at(0).shape, job.model.outputs().at(1).shape};
}

}  // namespace trainer::detection
