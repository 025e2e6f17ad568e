#pragma once

// Bringing each scan to a common range by its own values, channel by channel. Missing values count
// for nothing, and stay missing.

#include <span>

#include "data/description.h"

namespace trainer {

struct IntensityRule {
  enum class Standardized { none, all, nonzero };

  std::optional<Interval> clip;
  bool clips_by_percentile = false;
  Standardized standardized = Standardized::none;

  /// From the keys `clip` and `standardize-each`.
  static IntensityRule parse(const Config& settings);

  bool changes_values() const { return clip || standardized != Standardized::none; }
  /// Completes "the values are ...".
  std::string in_words() const;
  void apply(std::span<float> values, std::size_t channels) const;
};

}  // namespace trainer
