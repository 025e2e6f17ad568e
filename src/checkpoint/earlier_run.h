#pragma once

// The run that this one goes on from. Only rank 0 reads its files.

#include <optional>

#include "base/config.h"
#include "data/splits/exposure.h"

namespace trainer {

/// Under this key, a trained model's settings hold the brief text of its exposures.
inline constexpr const char* kTrainedOnKey = "trained-on";

/// Where a model's first weights come from.
struct StartingPoint {
  Path weights;                        ///< Empty for fresh ones.
  Names new_layers;                    ///< The paths of the layers that `replace` has changed.
  std::optional<Path> resumed_folder;  ///< With --resume.
  bool continues_a_run = false;        ///< That folder has a last checkpoint.
};

struct EarlierRun {
  /// The checkpoint that is resumed, or else the weights, if trainer has trained them.
  static std::optional<EarlierRun> of(const StartingPoint& start);

  /// Nothing for a released checkpoint, which has only its settings.
  std::optional<Exposures> exposures() const;

  Path file;
  Config settings;
  bool is_resumed = false;
};

}  // namespace trainer
