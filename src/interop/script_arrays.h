#pragma once

// One array for each of a model's variables, in a .safetensors file whose names a Python script
// can work out by itself: a state_dict for a model from PyTorch, and else the names by position.

#include "base/files.h"
#include "model/model.h"

namespace trainer {

/// For each variable, such as "dense#1" for the second of `layer.weights` in Keras.
Names names_by_position(const Model& model);

/// `open_weights` reads it.
void write_for_script(const Path& file, const Model& model,
                      const std::vector<std::vector<float>>& values);

}  // namespace trainer
