#pragma once

#include "interop/keras/import/arguments.h"
#include "interop/keras/import/operations.h"

namespace trainer::keras {

/// A layer that holds no model, in Keras 3's words, without its name. Whatever could change the
/// result stays, known or not, so that the Model refuses it.
Translated translate_layer(const Config& layer, const Version& version, const Names& handled = {});

/// The class of a saved object. One from outside Keras has its module in front, so that it is never
/// taken for Keras's class of the same name.
std::string class_of(const Config& object);

/// A saved initializer, regularizer, schedule or such, as a job file writes it.
Config translate_object(const Config& object);
Config translate_arguments(const Config& object, Saved kind);

}  // namespace trainer::keras
