#pragma once

// ResNet-18, 34 and 50 (He et al. 2016) as ordinary layers, with timm's names and arithmetic.

#include "base/arguments.h"

namespace trainer {

bool is_resnet(std::string_view type);

/// Reads the arguments that shape the network. The result is a map of `layers` and `outputs`.
Config resnet_definition(Arguments& arguments);

/// PyTorch's name for a variable within a ResNet: "layer1.0.bn1/gamma" is "layer1.0.bn1.weight".
/// Empty for a variable that no ResNet has.
std::string timm_name(std::string_view variable);

}  // namespace trainer
