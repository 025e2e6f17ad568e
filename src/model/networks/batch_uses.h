#pragma once

// A job with phases states no shapes for its data. They follow from what the formulas do with it.

#include "model/networks/recipe.h"

namespace trainer {

struct BatchUse {
  enum class Kind {
    values,
    probabilities,
    labels,   ///< A formula sees a class number for each row of `shape`.
    one_hot,  ///< It sees those rows.
  };
  Kind kind = Kind::values;
  Shape shape;  ///< Of one sample. It may hold kFree.
  bool channels_first = false;
  bool is_scaled = false;  ///< A formula multiplies or divides it.
  /// The outputs that a loss compares it with, as networks' names and positions.
  std::vector<std::pair<std::string, std::size_t>> compared_with;
};

struct BatchUses {
  /// `stated` are the shapes of the inputs, or none. Refuses an array whose shape nothing tells.
  static BatchUses of(const Recipe& recipe, const std::vector<Shape>& stated = {});

  std::vector<BatchUse> inputs, targets;
};

}  // namespace trainer
