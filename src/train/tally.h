#pragma once

#include <cstdint>

#include "report/summary.h"
#include "train/engine.h"
#include "train/progress.h"

namespace trainer {

/// What this launch has done so far, and the summary that follows from it.
struct Tally {
  std::int64_t local_samples = 0;
  std::int64_t global_samples = 0;
  double seconds = 0;  ///< Of training steps, without validation and saving.

  /// The speed since an earlier state of this tally.
  double samples_per_second(const Tally& earlier) const;

  /// With only what rank 0 knows, for when the other ranks cannot be asked.
  Summary summarize_alone(const char* status, const Progress& progress,
                          const Session& session) const;
  /// All ranks call it together.
  Summary summarize(const char* status, const Progress& progress, const Engine& engine) const;
};

}  // namespace trainer
