#pragma once

// A ResNet's weights with the names and axis orders that timm and torchvision give them.

#include "formats/safetensors.h"
#include "interop/keras/saved_weights.h"
#include "model/backbones.h"
#include "model/model.h"

namespace trainer {

/// "backbone/layer1.0.bn1/gamma" is "layer1.0.bn1.weight". Empty for a variable that lies outside
/// the backbone, or that no ResNet has.
std::string name_in_timm(const Backbone& backbone, std::string_view variable);

/// It is read in Keras's order of axes.
keras::SavedArray torch_array(const SafetensorsFile& file, const std::string& name);

/// Returns the layers that lie outside the backbones, and so are left out.
Names write_timm_weights(const Path& path, const Model& model,
                         const std::vector<std::vector<float>>& values);

}  // namespace trainer
