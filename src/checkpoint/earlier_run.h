#pragma once

// The run that this one goes on from. Only rank 0 reads its files.

#include <optional>

#include "data/splits/exposure.h"
#include "job/job.h"

namespace trainer {

/// Under this key, a trained model's settings hold the brief text of its exposures.
inline constexpr const char* kTrainedOnKey = "trained-on";

struct EarlierRun {
  /// The checkpoint that the job resumes, or else its weights, if trainer has trained them.
  static std::optional<EarlierRun> of(const Job& job);

  /// Nothing for a released checkpoint, which has only its settings.
  std::optional<Exposures> exposures() const;

  Path file;
  Config settings;
  bool is_resumed = false;
};

}  // namespace trainer
