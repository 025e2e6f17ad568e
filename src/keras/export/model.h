#pragma once

#include "keras/export/files.h"
#include "model/model.h"

namespace trainer::keras {

/// x * scale + offset, with one number or one for each channel. Empty where there is none.
struct Scaling {
  std::vector<double> scale, offset;
};

/// For the model's inputs and outputs. Either list may be empty.
struct Scalings {
  std::vector<Scaling> inputs, outputs;
};

/// The model for the Keras that `origin` names, with no custom object in it.
SavedModel saved_model(const Model& model, const Origin& origin, const Scalings& scalings = {});

/// How Keras would order the model's layers, if each Expression were a Lambda.
Outline outline_of(const Model& model);

}  // namespace trainer::keras
