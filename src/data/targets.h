#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>

#include "base/shape.h"

namespace trainer {

/// Whether samples of one shape can be read as the other: a last axis of size 1 may come or go.
bool same_but_for_unit_axis(const Shape& a, const Shape& b);

/// What a loss needs of the targets.
struct TargetRule {
  enum class Kind {
    values,         ///< Any numbers, in the output's shape.
    probabilities,  ///< From 0 to 1, in the output's shape.
    classes,        ///< A class number for each row of the output, or else one-hot rows.
  };
  Kind kind = Kind::values;
  Shape output_shape;
  std::optional<int> ignored_class;
  std::map<int, float> class_weights;  ///< Classes that are not named weigh 1.

  std::int64_t rows() const { return element_count(output_shape) / output_shape.back(); }
  bool is_labels(const Shape& sample) const;
  bool accepts(const Shape& sample) const;
  /// Completes "the loss needs ...".
  std::string expectation() const;

  /// Refuses a wrong value in one sample's targets. The cause continues "sample 7 ...".
  void check(std::span<const float> targets) const;
  /// One weight for each row.
  void weigh(std::span<const float> targets, float* weights) const;
};

}  // namespace trainer
