#pragma once

#include "interop/keras/export/files.h"
#include "model/model.h"
#include "model/scaling.h"

namespace trainer::keras {

/// The model for the Keras that `origin` names, with no custom object in it.
SavedModel saved_model(const Model& model, const Origin& origin, const Scalings& scalings = {});

/// How Keras would order the model's layers, if each Expression were a Lambda.
Outline outline_of(const Model& model);

}  // namespace trainer::keras
