#pragma once

#include "interop/keras/export/network.h"

namespace trainer::keras {

/// A layer that holds no model, as that version of Keras saves it. `arguments` are its settings.
Json saved_layer(const Version& version, const std::string& type, const Config& arguments,
                 bool trainable);

}  // namespace trainer::keras
