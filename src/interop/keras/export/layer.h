#pragma once

#include "interop/keras/export/network.h"

namespace trainer::keras {

/// A layer that holds no model, as that version of Keras saves it. `arguments` are those of the
/// model's definition.
Json saved_layer(const Version& version, const std::string& type, const Config& arguments,
                 bool trainable);

/// A spelling's arguments: what follows `Name:`, or nothing.
const Config& arguments_of(const Config& spelling);

}  // namespace trainer::keras
