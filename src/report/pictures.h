#pragma once

#include <span>
#include <vector>

#include "data/loader/dataset.h"
#include "report/gallery.h"

namespace trainer {

/// An image with its channels, or the middle slice of a volume, small enough for a page.
struct Plane {
  Plane() = default;
  /// Empty unless the shape is that of an image or a volume.
  Plane(const Shape& shape, std::span<const float> all);
  static Plane of_input(const BatchRow& row);

  /// In grey or in colour, stretched to the full range.
  Picture as_image(std::string caption) const;
  /// A colour for each class. A single channel holds a class number, or a score that says yes
  /// above `threshold`.
  Picture as_mask(std::string caption, float threshold) const;

  int height = 0, width = 0, channels = 0;
  std::vector<float> values;
};

/// A few training samples, if they are images.
std::vector<Picture> pictures_of_inputs(const Dataset& data);

}  // namespace trainer
