#pragma once

// A file for Keras must predict what the model does here, by the formulas of its own version.

#include "interop/keras/origin.h"
#include "model/model.h"

namespace trainer::keras {

/// Refuses a model that this version cannot compute, and names a version that can.
void require_same_predictions(const Model& model, const Version& version);

/// The layers that predict in that version what this RandomCrop does. They crop
/// at random in training if the version allows it. None, where it has no such layers.
std::vector<LayerDescription> random_crop_layers(const LayerDescription& crop,
                                                 const Version& version);

}  // namespace trainer::keras
