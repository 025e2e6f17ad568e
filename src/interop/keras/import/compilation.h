#pragma once

#include "interop/keras/import/model.h"
#include "model/model.h"

namespace trainer::keras {

/// What the model was compiled with.
struct Compilation {
  /// Those of `loss`, `loss-weights`, `metrics` and `optimizer` that the file has, as a job file
  /// spells them. With several outputs, the first three are lists with an entry for each.
  Config settings = Config::map();
  /// Their code is not in the file. A custom loss leaves `loss` out of the settings.
  Names custom_losses, custom_metrics;
  /// Why Keras may have trained it by another loss than that. It continues "model.keras ...".
  std::string obstacle;
};

Compilation import_compilation(const KerasFile& file, const ImportedModel& model);

/// Early versions choose what `accuracy` means by the loss. `metrics` are those of a Compilation.
void fit_metrics_to_losses(Config& metrics, const Config& loss, const Model& model,
                           const Version& version);

}  // namespace trainer::keras
