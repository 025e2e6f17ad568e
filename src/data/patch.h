#pragma once

#include <array>
#include <functional>

#include "base/sample.h"

namespace trainer {

/// A place in a sample, by axis from the last: x, y and z.
using Position = std::array<double, 3>;

/// A box within the leading axes of a sample: of an image or a volume, all but the channels.
struct Patch {
  Shape origin, size;
  Shape whole;  ///< The size of the sample.

  static Patch all_of(const Shape& whole) { return {Shape(whole.size()), whole, whole}; }
  bool is_all() const { return size == whole; }
};

/// Says which patch is wanted, once a sample's size is known.
using PatchChoice = std::function<Patch(const Shape& whole)>;

/// Copies the positions that two patches share. Each is row-major, with `cell_bytes` a position.
void copy_overlap(const std::byte* from, const Patch& from_patch, std::byte* to,
                  const Patch& to_patch, std::size_t cell_bytes);

/// From a whole sample.
void cut_patch(const Sample& from, const Patch& patch, Sample& to);

/// Gives the sample a shape, and returns its memory for the caller to fill.
std::byte* make_values(Sample& sample, const Shape& shape, bool holds_bytes);

/// Counts through a grid, in steps of `step` below `end`. False after its last place.
bool advance_in_grid(Shape& place, const Shape& step, const Shape& end);

}  // namespace trainer
