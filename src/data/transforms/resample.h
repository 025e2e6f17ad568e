#pragma once

// Moving the pixels of the sample on a scratch: (height, width, channels), or a volume with its
// depth in front. Bytes stay bytes.

#include <array>

#include "data/patch.h"
#include "data/scratch.h"

namespace trainer {

enum class Filter {
  nearest,      ///< Invents no value, so it is the one for masks.
  bilinear,     ///< Keras's and TensorFlow's default.
  antialiased,  ///< Pillow's bilinear: when shrinking, every pixel counts.
};

void resize(Scratch& scratch, std::span<const std::int64_t> size, Filter filter);

/// How a resize keeps a sample's proportions, if it does.
struct Framing {
  enum class Way { stretch, crop, pad };
  Way way = Way::stretch;
  float fill_value = 0;

  /// The box round the middle of a sample of size `from` that becomes `to`. Its depth stays.
  Shape frame(Shape from, const Shape& to) const;
  /// Crops or pads the sample to that box.
  void apply(Scratch& scratch, const Shape& to) const;
};

/// Keras's fill modes, for places outside the sample.
enum class Fill { reflect, constant, wrap, nearest };

/// Says for each pixel of the result where it comes from. Rows and columns may mix; depth does not.
struct Warp {
  using Row = std::array<double, 3>;
  Row y{1, 0, 0};  ///< The source's y is y[0] * y + y[1] * x + y[2].
  Row x{0, 1, 0};
  double depth_scale = 1, depth_shift = 0;

  /// Along one axis, counted from the last: 0 is the width. The source is `scale * i + shift`.
  static Warp along(std::size_t axis, double scale, double shift);
  /// That of a crop which starts at `origin`.
  static Warp to_corner(const Shape& origin);
  /// Counter-clockwise, about the middle of an image of this size.
  static Warp rotation(double turns, const Shape& size);
  /// This, and then `next`, as one.
  Warp then(const Warp& next) const;
  /// Where a place of the source ends up.
  Position destination_of(const Position& source) const;

  bool operator==(const Warp&) const = default;
};

struct Sampling {
  bool interpolates = false;
  Fill fill = Fill::reflect;
  float fill_value = 0;

  bool operator==(const Sampling&) const = default;
};

/// What a patch of the result is made from, in a sample of the size `whole`.
Patch source_of(const Patch& wanted, const Warp& map, const Shape& whole, Fill fill);
/// A patch of the warped sample, the same to the bit however it is cut. `from` is the patch `held`,
/// which covers its source.
void warp_patch(const Sample& from, const Patch& held, const Warp& map, const Patch& wanted,
                const Sampling& sampling, Sample& to);

/// Fills in where each pixel of the row at z and y comes from.
using Deformation = std::function<void(std::int64_t z, std::int64_t y, std::span<Position>)>;
void deform(Scratch& scratch, const Deformation& sources_of, const Sampling& sampling);

}  // namespace trainer
