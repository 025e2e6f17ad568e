#pragma once

#include "model/layers/registry.h"

namespace trainer {

Layer center_crop_layer(Arguments& arguments);
/// What a RandomCrop does outside training.
Layer random_crop_layer(Arguments& arguments);

}  // namespace trainer
