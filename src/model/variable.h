#pragma once

#include <string>
#include <vector>

#include "base/shape.h"
#include "model/initializer.h"

namespace trainer {

/// Adds l1 * sum(|w|) + l2 * sum(w^2) to the loss.
struct Regularizer {
  float l1 = 0;
  float l2 = 0;

  explicit operator bool() const { return l1 != 0 || l2 != 0; }
};

/// What a weight is brought back to after each update.
struct Constraint {
  enum class Kind { none, non_negative, norm };

  Kind kind = Kind::none;
  // The norms along the axes move towards this range, by `rate` of the way.
  float least = 0, most = 0, rate = 1;
  Shape axes;
};

/// One of a layer's fp32 arrays, with Keras's name and layout.
struct Variable {
  enum class Role {
    trainable,
    statistic,  ///< Its layer proposes a new value in each training step.
    frozen,
  };

  std::string path;  ///< "layer/kernel"
  Shape shape;
  Role role = Role::trainable;
  Initializer initializer;
  Regularizer regularizer;
  Constraint constraint;
  float rate_factor = 1;
};

using Variables = std::vector<Variable>;

}  // namespace trainer
