#pragma once

// The transforms that change a sample's values, and leave each in its place.

#include "data/transforms/draws.h"
#include "data/transforms/transforms.h"

namespace trainer {

void recolour(Scratch& scratch, const Transform& transform, TransformDraws random);

/// Whether a value's new colour depends on the others, or on its place.
bool recolours_as_a_whole(const Transform& transform);

/// A box at a random place, whose sides are these fractions of the sample's.
Patch random_box(const Shape& whole, std::span<const double> sides, TransformDraws& random);

}  // namespace trainer
