#pragma once

#include "keras/import/model.h"

namespace trainer::keras {

/// What the model was compiled with.
struct Compilation {
  /// Those of `loss`, `loss-weights`, `metrics` and `optimizer` that the file has, as a job file
  /// spells them. With several outputs, the first three are lists with an entry for each.
  Config settings = Config::map();
  /// Their code is not in the file. A custom loss leaves `loss` out of the settings.
  Names custom_losses, custom_metrics;
};

Compilation import_compilation(const KerasFile& file, const ImportedModel& model);

}  // namespace trainer::keras
