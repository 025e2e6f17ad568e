#pragma once

#include <algorithm>
#include <optional>

#include "base/shape.h"

namespace trainer {

inline Shape with_channels_first(Shape shape) {
  if (!shape.empty()) std::rotate(shape.begin(), shape.end() - 1, shape.end());
  return shape;
}

/// Whether it can be an image or a volume with its channels.
inline bool is_spatial(const Shape& shape) { return shape.size() == 3 || shape.size() == 4; }

inline bool has_free_size(const Shape& shape) { return std::ranges::count(shape, kFree) > 0; }

/// `shape`, whose free sizes are taken from `fallback`, which has at least as many axes.
inline Shape filled_from(Shape shape, const Shape& fallback) {
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == kFree) shape[axis] = fallback[axis];
  }
  return shape;
}

/// The sample's shape as `wanted` spells it, if it fits. A last axis of size 1 may come or go.
inline std::optional<Shape> conform(Shape sample, const Shape& wanted) {
  if (sample.size() == wanted.size() + 1 && sample.back() == 1) sample.pop_back();
  if (sample.size() + 1 == wanted.size() && wanted.back() == 1) sample.push_back(1);
  if (sample.size() != wanted.size() || filled_from(wanted, sample) != sample) return std::nullopt;
  return sample;
}

}  // namespace trainer
