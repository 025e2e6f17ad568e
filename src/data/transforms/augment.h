#pragma once

#include "data/transforms/draws.h"
#include "data/transforms/transforms.h"

namespace trainer {

enum class Subject {
  input,
  image_target,  ///< Moved, but its colours stay.
  mask,          ///< Likewise, and it takes the nearest value, and zero for a constant fill.
};

/// Transforms the sample on the scratch. Neighbours in the list that sample alike are done as one,
/// so the image is blurred only once.
void augment(Scratch& scratch, const Transforms& transforms, const Draws& draws, Subject subject);

/// Moves pairs of x and y, which are fractions of an image of this size, as `augment` moves that
/// image. The transforms hold no crop.
void move_points(std::span<float> points, const Shape& size, const Transforms& transforms,
                 const Draws& draws);

/// Whether, with these draws, a crop is to be centred on the foreground.
bool seeks_foreground(const Transforms& transforms, const Draws& draws);

/// The part of a sample of this size that the result depends on.
Patch patch_for(const Shape& size, const Transforms& transforms, const Draws& draws,
                Subject subject);
/// The same result to the bit, where the scratch has only a patch that covers that part.
void augment_patch(Scratch& scratch, Patch held, const Transforms& transforms, const Draws& draws,
                   Subject subject);

/// Keeps the centre of the sample on the scratch.
void crop_centre(Scratch& scratch, const Shape& size);

}  // namespace trainer
