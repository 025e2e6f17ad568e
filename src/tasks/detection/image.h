#pragma once

#include <string>

#include "data/sources/source.h"
#include "tasks/detection/object.h"

namespace trainer::detection {

/// One of the image files of a detection dataset.
struct DetectionImage {
  /// Whether its annotations were made without a look at its orientation tag. Refuses to guess.
  bool is_labelled_as_stored() const;
  /// As its annotations see it.
  void read(int channels, Sample& image) const;

  Path file;
  std::string name;  ///< As the data has it, or from the data's folder on.
  std::string id;
  Size size;  ///< Zero unless the data states it.
  /// Of annotations that are coordinates. A mask is turned to lie on its image instead.
  std::optional<Alignment> alignment;
};

}  // namespace trainer::detection
