#pragma once

#include <vector>

#include "tasks/detection/mask.h"

namespace trainer::detection {

/// Something in an image, in the pixels of the image's file.
struct Object {
  Box box;
  Mask mask;
  std::int64_t category = 0;  ///< Its place in a list of categories, from 0.
  bool is_crowd = false;      ///< Many that were not told apart. Finding one is no mistake.
  float score = 1;            ///< Of one that the model has found.
};

using Objects = std::vector<Object>;

}  // namespace trainer::detection
