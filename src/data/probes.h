#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <span>

#include "data/description.h"

namespace trainer {

/// What a few samples, spread over an array, have shown of it. The cache keeps its bytes.
struct ProbeFindings {
  bool shapes_differ = false;
  bool all_bytes = true;
  bool any_bytes = false;
  bool all_whole = true;
  float least = INFINITY, most = -INFINITY;  ///< Of the values that are not missing.
  bool is_black_and_white = true;            ///< All are 0, 1 or 255.
  bool has_gaps = false;                     ///< A value is declared to mean "missing".
  struct {
    std::int64_t index = 0;
    std::uint64_t bytes = 0;
  } largest;

  template <class Value>
  void take_in(std::span<const Value> values) {
    for (const float value : values) {
      if (!std::isfinite(value)) continue;
      least = std::min(least, value);
      most = std::max(most, value);
      all_whole &= value == std::floor(value);
      is_black_and_white &= value == 0 || value == 1 || value == 255;
    }
  }

  /// Photographs are often stored as floats. A smaller range says nothing about its scale.
  std::optional<Interval> range() const {
    constexpr float kDarkest = 16;
    if (all_bytes || (least >= 0 && most > kDarkest && most <= 255)) return Interval{0, 255};
    if (least <= most) return Interval{least, most};
    return std::nullopt;
  }
};

struct Probes : ProbeFindings {
  Shape usual_shape;
};

}  // namespace trainer
