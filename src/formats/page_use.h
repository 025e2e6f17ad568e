#pragma once

#include "base/shape.h"

namespace trainer {

enum class PageAxis { unstated, depth, channels };

/// What a reader needs of a TIFF of several pages, whose own metadata may leave their axis open.
struct PageUse {
  Shape wanted;  ///< Of the model's input or output, with free sizes. Empty if there is no model.
  /// The pages will be resized into one another, and nothing else shows that they are slices.
  bool blends_pages = false;
  PageAxis stated = PageAxis::unstated;  ///< By --tiff-pages.
};

}  // namespace trainer
