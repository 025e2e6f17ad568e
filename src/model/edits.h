#pragma once

// A job's changes to a model that it takes from a file. Each rewrites the model's definition, and
// refuses a name that fits no layer.

#include "base/config.h"

namespace trainer {

/// `replacements` maps a layer's name to another layer, to a list of layers, or to changed
/// arguments. The layer keeps its name and its inputs. Returns the paths of those that it changed.
Names replace_layers(Config& definition, const Config& replacements);

/// One shape, or a list with one for each input.
void set_input_shapes(Config& definition, const Config& shapes);

}  // namespace trainer
