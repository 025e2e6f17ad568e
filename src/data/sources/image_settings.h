#pragma once

#include "data/masks/labels.h"
#include "formats/page_use.h"

namespace trainer {

/// Whether the files of a sample lie on each other as their headers show them, or as their pixels
/// are stored.
enum class Alignment { unstated, shown, stored };

/// What a job says about its image files, where they leave it open themselves.
struct ImageSettings {
  /// From a job's settings, or a pack's.
  static ImageSettings parse(const Config& settings);
  void write(Config& settings) const;
  /// Takes from `other` what is not stated here.
  void complete(const ImageSettings& other);

  MaskLabels labels;
  Alignment alignment = Alignment::unstated;
  PageAxis pages = PageAxis::unstated;
};

}  // namespace trainer
