#pragma once

// Keras's preprocessing layers for images, and a few of torchvision's and MONAI's transforms, as
// things that the loader does. For volumes, whose first axis is the depth, they also take `depth`
// and `depth_factor`.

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
    resized_crop,
    center_resized_crop,  ///< What a resized crop becomes outside training.
    shift,                ///< For a RandomCrop inside a model, which itself takes the centre.
    flip,
    rotation,
    zoom,
    translation,
    shear,
    elastic,
    rand_augment,  ///< One of its operations, which may move the pixels or change their colours.
    brightness,
    contrast,
    saturation,
    hue,
    gamma,
    noise,
    erasing,
  };
  Kind kind = Kind::flip;
  /// By axis, counted from the last: width, height, depth. A rotation or a change of colour has
  /// only the first. A flip has one for each axis that it may reverse. A resized crop has the
  /// fraction of the area, and then the ratio of width to height.
  std::array<std::optional<Interval>, 3> factors;
  Shape size;  ///< Of a crop.
  Sampling sampling;
  Interval value_range{0, 255};
  /// To `value_range`: always where that is stated, else only a sample that lay within it.
  enum class Clipping { always, if_within, never };
  Clipping clipping = Clipping::if_within;
  double probability = 1;
  double foreground = 0;                ///< The fraction of a random crop's draws that seek it.
  std::vector<float> filling;           ///< Of an erased box, by channel. None for noise.
  std::vector<std::size_t> operations;  ///< Those of RandAugment's to choose from.
  std::string name, place;              ///< For messages.

  bool is_crop() const { return kind <= Kind::center_resized_crop; }
  bool resizes() const { return kind == Kind::resized_crop || kind == Kind::center_resized_crop; }
  bool moves_pixels() const { return kind <= Kind::rand_augment; }
  bool needs_depth() const { return factors[2] || size.size() == 3; }
  /// Whether it turns bytes into nothing but bytes.
  bool keeps_bytes() const;
  /// The same effect, on values that `value * scale + offset` would take to this one's units.
  Transform before_scaling(double scale, double offset) const;

  /// Reads a Random* layer of a model, whose input is `value * scale + offset`.
  static std::vector<Transform> of_layer(const Config& config, double scale, double offset);
};

using Transforms = std::vector<Transform>;

/// MixUp or CutMix.
struct Mixing {
  bool cuts = false;
  Interval alpha;  ///< Of the beta distribution of a sample's own share.
  double probability = 1;
  std::string name, place;
};

/// The `augment` setting.
struct AugmentSetting {
  struct Resizing {
    Shape size;
    Filter filter = Filter::antialiased;
    Framing framing;
  };
  std::optional<Resizing> resizing;
  Transforms transforms;
  std::vector<Mixing> mixings;  ///< Each sample gets one of them, after all else.

  bool crops() const;
  bool changes_size() const { return resizing || crops(); }

  static AugmentSetting parse(const Config* list);
};

/// The axes that RandomFlip reverses in that mode, as bits: the width is the lowest.
unsigned flipped_axes(const Config& mode);

/// A crop or a resize that names no depth leaves it as it is.
Shape with_trailing(Shape size, const Shape& trailing);

}  // namespace trainer
