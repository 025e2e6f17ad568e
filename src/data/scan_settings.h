#pragma once

#include "data/transforms/intensity.h"

namespace trainer {

/// What is done to each scan as it is decoded, so that the cache holds the result.
struct ScanSettings {
  static constexpr std::array kKeys{"clip", "standardize-each", "spacing"};

  IntensityRule intensity;
  std::vector<double> spacing;  ///< In millimetres: one for all axes, or one for each. Or none.

  static ScanSettings parse(const Config& settings);

  bool changes_scans() const { return intensity.changes_values() || !spacing.empty(); }
  /// Completes "the scans are ...".
  std::string in_words() const;
};

}  // namespace trainer
