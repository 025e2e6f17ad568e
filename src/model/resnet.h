#pragma once

// ResNet-18, 34 and 50 (He et al. 2016) as ordinary layers, with timm's names and arithmetic.

#include "model/description.h"

namespace trainer {

bool is_resnet(std::string_view type);

/// Reads the arguments that shape the network.
ModelDescription describe_resnet(Arguments& arguments);

}  // namespace trainer
