#pragma once

#include "base/log.h"
#include "data/description.h"
#include "interop/keras/origin.h"
#include "model/model.h"

namespace trainer {

/// A model on its way to a file for other programs.
struct Export {
  const Model& model;
  Path weights;  ///< Empty for fresh ones.
  Names new_layers;
  std::uint64_t seed = 0;
  keras::Origin origin;
  double rescale = 1;
  Descriptions descriptions;
  bool with_preprocessing = false;
  Config settings = Config::map();  ///< Those that it was trained with, which the file carries.

  /// A .keras file is Keras 3's, an .onnx file is ONNX, and a .safetensors file holds the weights
  /// alone, with Keras's names and layouts. Any other is HDF5, for the origin's version. The
  /// name of `path` chooses, and `draft` is written.
  void write(const Path& path, const Path& draft, Log& log) const;

  /// One array for each of the model's variables.
  std::vector<std::vector<float>> values(Log& log) const;

  /// Whether the model was trained on other values than those in the data.
  bool needs_preprocessing() const;
  /// Whether each scan is clipped, standardised or resampled, which no layer can do in its place.
  bool prepares_scans() const;
  /// What the model in that file takes and gives, a line for each input and output.
  Names expectations(const Path& path) const;
};

}  // namespace trainer
