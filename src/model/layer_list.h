#pragma once

#include <vector>

#include "base/config.h"
#include "model/lowering.h"

namespace trainer {

/// Builds the layers of a list, names them as Keras would, and connects them.
std::vector<LayerCall> read_layer_list(const Config& layers);

}  // namespace trainer
