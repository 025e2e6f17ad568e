#pragma once

#include <functional>
#include <span>

#include "interop/keras/file.h"
#include "interop/keras/outline.h"

namespace trainer::keras {

/// An array in a file, not yet read.
struct SavedArray {
  Shape shape;
  std::function<void(std::span<float>)> read;
};

/// What a file has for one of the model's layers. Whether that fits is for the caller to see.
struct SavedLayer {
  std::string path;
  std::vector<std::size_t> variables;
  std::vector<SavedArray> arrays;
};

struct SavedWeights {
  std::vector<SavedLayer> layers;  ///< One for each of the model's that has variables.
  Names unused;  ///< The file's layers, of which the model takes nothing or only a part.
};

/// Pairs a file's arrays with a model's layers: by name where the file has all the names, and else
/// by order, as Keras does. The file need not have the layers whose paths are `is_new`.
SavedWeights match_weights(const KerasFile& file, const Hdf5Tree& tree, const Outline& model,
                           const Variables& variables,
                           const std::function<bool(const std::string&)>& is_new);

}  // namespace trainer::keras
