#pragma once

// One step of RandAugment (Cubuk, Zoph, Shlens and Le, 2020), with torchvision's operations and
// their ranges.

#include "data/transforms/draws.h"
#include "data/transforms/transforms.h"

namespace trainer {

class RandAugment {
 public:
  static const Names& operation_names();

  /// Draws the operation and its magnitude.
  RandAugment(const Transform& transform, TransformDraws random);

  /// The identity for an operation that changes colours.
  Warp warp(const Shape& size) const;
  /// Of a whole photograph, in grey or RGB. Nothing for an operation that moves it.
  void recolour(Scratch& scratch) const;

 private:
  enum class Operation : std::size_t;

  Operation operation_;
  double magnitude_;  ///< From 0 to 1.
  double sign_;
};

}  // namespace trainer
