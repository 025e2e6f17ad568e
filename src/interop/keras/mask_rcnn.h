#pragma once

// Matterport's Mask R-CNN and its forks are all custom layers, so no list of replacements helps.

#include "interop/keras/file.h"

namespace trainer::keras {

/// Points to the example if the file is such a model, or its weights. Does nothing for any other.
void refuse_mask_rcnn(const KerasFile& file);

}  // namespace trainer::keras
