#pragma once

#include "interop/keras/file.h"
#include "interop/keras/outline.h"
#include "interop/keras/versions.h"

namespace trainer::keras {

struct ImportedModel {
  /// For Model, which is the one to refuse unknown layers and arguments.
  ModelDescription description;
  Origin origin;
  Outline outline;
  /// What Keras's `compile` calls the outputs.
  Names output_names;
  bool uses_mixed_precision = false;
  std::vector<OpenFormula> open_formulas;
};

/// Refuses a file that holds no layers.
ImportedModel import_model(const KerasFile& file);

}  // namespace trainer::keras
