#pragma once

#include "data/shapes.h"
#include "data/transforms/resample.h"

namespace trainer::testing {

/// The box of `size` that starts at `origin`. Beyond its borders the sample is mirrored.
inline void crop_whole(const Sample& from, const Shape& origin, const Shape& size, Sample& to) {
  warp_patch(from, Patch::all_of(without_last(from.shape())), Warp::to_corner(origin),
             Patch::all_of(size), {}, to);
}

}  // namespace trainer::testing
