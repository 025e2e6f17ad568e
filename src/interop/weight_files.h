#pragma once

// Every kind of file that weights come from, as what it has for each of a model's layers.

#include <memory>

#include "interop/keras/saved_weights.h"
#include "model/backbones.h"
#include "model/model.h"

namespace trainer {

struct FileWeights {
  Path file;
  std::vector<keras::SavedLayer> layers;  ///< Whether their arrays fit is for the caller to see.
  Names left_out;                         ///< What the file has, and the model has no place for.
  std::shared_ptr<const void> source;     ///< What the arrays are read from.
};

using IsNew = std::function<bool(const std::string& layer)>;

/// Whether the file is HDF5, and not Keras's.
bool is_checkpoint(const Path& file);

/// Each layer that has variables, without arrays.
std::vector<keras::SavedLayer> weighted_layers(const Variables& variables);

/// For all of the model's layers. The file need not have those that are new.
FileWeights open_weights(const Path& file, const Model& model, const IsNew& is_new);

/// Pairs the layers of an ONNX file with the model's, by name.
FileWeights from_onnx(const Path& file, const Model& model);

/// For the layers of the backbone, from the file that it names.
FileWeights open_weights(const Backbone& backbone, const Variables& variables);

}  // namespace trainer
