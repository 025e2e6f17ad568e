#pragma once

#include <optional>

#include "graph/tensor.h"

namespace trainer {

/// What an output's losses need of its targets.
struct TargetNeeds {
  /// Each kind is also fit for a loss that needs an earlier one.
  enum class Kind {
    values,         ///< Any numbers, in the output's shape.
    probabilities,  ///< From 0 to 1, in the output's shape.
    classes,        ///< Those, or else a class number for each row of the output.
  };
  Kind kind = Kind::values;
  std::optional<int> ignored_class;
  bool is_quantity = false;     ///< They may be standardised.
  bool is_multi_label = false;  ///< Each channel answers a question of its own.
  bool takes_logits = false;
  bool is_distance = false;    ///< The output is small where the target is 1.
  bool is_overlap = false;     ///< A loss compares regions, as Dice does.
  std::optional<Shape> shape;  ///< Of one sample, where a formula has another than the output's.
};

/// What a batch holds for one output. Only the targets are required.
struct Truth {
  TensorId targets;
  TensorId weights;          ///< One for each row of the output.
  TensorId deviation, mean;  ///< For each channel, where the targets are standardised.
  bool has_gaps = false;     ///< A row with a NaN among its targets counts for nothing.
};

}  // namespace trainer
