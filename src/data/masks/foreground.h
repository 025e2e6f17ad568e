#pragma once

#include "data/column.h"
#include "data/transforms/draws.h"

namespace trainer {

/// Finds places in masks for the crops that favour the foreground.
struct Foreground {
  const Column* masks = nullptr;
  std::optional<int> ignored_class;
  bool is_one_hot = false;  ///< Of several channels, the first is the background.

  /// As nnU-Net does, it draws one of the classes that the mask has, and then a place of that
  /// class, so a small one is met as often as a large one. Nothing for an empty mask.
  std::optional<Position> draw(std::int64_t index, TransformDraws random, Scratch& scratch) const;
};

}  // namespace trainer
