#pragma once

// Keras's preprocessing layers for images, as things that the loader does. For volumes, whose
// first axis is the depth, they also take `depth` and `depth_factor`.

#include <array>
#include <optional>
#include <vector>

#include "base/config.h"
#include "data/description.h"
#include "data/transforms/resample.h"

namespace trainer {

struct Transform {
  enum class Kind {
    random_crop,
    center_crop,
    shift,  ///< For a RandomCrop inside a model, which itself takes the centre.
    flip,
    rotation,
    zoom,
    translation,
    brightness,
    contrast,
  };
  Kind kind = Kind::flip;
  /// By axis, counted from the last: width, height, depth. A rotation or a change of colour has
  /// only the first. A flip has one for each axis that it may reverse.
  std::array<std::optional<Interval>, 3> factors;
  Shape size;  ///< Of a crop.
  Sampling sampling;
  Interval value_range{0, 255};
  /// To `value_range`: always where that is stated, else only a sample that lay within it.
  enum class Clipping { always, if_within, never };
  Clipping clipping = Clipping::if_within;
  std::string place;  ///< For messages.

  bool is_crop() const { return kind == Kind::random_crop || kind == Kind::center_crop; }
  bool moves_pixels() const { return kind != Kind::brightness && kind != Kind::contrast; }
  bool needs_depth() const { return factors[2] || size.size() == 3; }
  /// Whether it turns bytes into nothing but bytes.
  bool keeps_bytes() const;
  /// The same effect, on values that `value * scale + offset` would take to this one's units.
  Transform before_scaling(double scale, double offset) const;

  /// Reads a Random* layer of a model.
  static Transform of_layer(const Config& config);
};

using Transforms = std::vector<Transform>;

/// The `augment` setting.
struct AugmentSetting {
  struct Resizing {
    Shape size;
    Filter filter = Filter::antialiased;
  };
  std::optional<Resizing> resizing;
  Transforms transforms;

  bool crops() const;
  bool changes_size() const { return resizing || crops(); }

  static AugmentSetting parse(const Config* list);
};

/// A crop or a resize that names no depth leaves it as it is.
Shape with_trailing(Shape size, const Shape& trailing);

}  // namespace trainer
