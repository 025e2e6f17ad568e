#include "data/transforms/transforms.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/arguments.h"
#include "base/error.h"

namespace trainer {
namespace {

using Kind = Transform::Kind;

constexpr std::int64_t kLargestSize = 1 << 16;

/// A pair of bounds, or one number for both sides of zero.
Interval read_factor(const Config& factor, double least, double most) {
  if (factor.is_scalar()) {
    const double reach = std::abs(factor.number(-most, most));
    return {std::max(-reach, least), reach};
  }
  if (!factor.is_list() || factor.items.size() != 2) factor.refuse("a number, or a list of two");
  const std::pair<double, double> bounds =
      std::minmax(factor.items[0].number(least, most), factor.items[1].number(least, most));
  return {bounds.first, bounds.second};
}

Shape read_size(Arguments& arguments) {
  Shape size{arguments.require("height").integer(1, kLargestSize),
             arguments.require("width").integer(1, kLargestSize)};
  if (const Config* depth = arguments.find("depth")) {
    size.insert(size.begin(), depth->integer(1, kLargestSize));
  }
  if (element_count(size) > kMaxElements) {
    throw InputError(fmt::format("{}: {} is too large.", arguments.place(), to_string(size)),
                     "Choose a smaller size.");
  }
  return size;
}

Sampling read_sampling(Arguments& arguments) {
  return {
      arguments.choice("interpolation", {"bilinear", "nearest"}) == 0,
      static_cast<Fill>(arguments.choice("fill_mode", {"reflect", "constant", "wrap", "nearest"})),
      static_cast<float>(arguments.number("fill_value", 0))};
}

Transform read_flip(Arguments& arguments) {
  constexpr std::array<unsigned, 5> kAxes{0b011, 0b001, 0b010, 0b100, 0b111};
  const unsigned axes = kAxes[arguments.choice(
      "mode", {"horizontal_and_vertical", "horizontal", "vertical", "depth", "all"})];
  Transform flip{Kind::flip};
  for (unsigned axis = 0; axis < 3; ++axis) {
    if ((axes >> axis & 1U) != 0) flip.factors[axis] = Interval{-1, 1};
  }
  return flip;
}

Transform read_by_axis(Arguments& arguments, Kind kind) {
  Transform transform{.kind = kind, .sampling = read_sampling(arguments)};
  transform.factors[1] = read_factor(arguments.require("height_factor"), -1, 1);
  const Config* width =
      kind == Kind::zoom ? arguments.find("width_factor") : &arguments.require("width_factor");
  if (width) transform.factors[0] = read_factor(*width, -1, 1);
  if (const Config* depth = arguments.find("depth_factor")) {
    transform.factors[2] = read_factor(*depth, -1, 1);
  }
  return transform;
}

Transform read_colour(Arguments& arguments, Kind kind) {
  Transform transform{kind};
  const Config& factor = arguments.require("factor");
  transform.factors[0] = read_factor(factor, -1, kind == Kind::contrast ? 100 : 1);
  if (kind == Kind::contrast && factor.is_list()) {
    // Keras draws from 1 - lower to 1 + upper.
    transform.factors[0] = {-factor.items[0].number(0, 1), factor.items[1].number(0)};
  }
  if (const Config* range = arguments.find("value_range")) {
    if (!range->is_list()) range->refuse("a list of two numbers");
    transform.value_range = read_factor(*range, -1e30, 1e30);
    transform.clipping = Transform::Clipping::always;
  }
  transform.place = arguments.place();
  return transform;
}

Transform read_transform(Arguments& arguments) {
  if (arguments.is("RandomCrop")) return {.kind = Kind::random_crop, .size = read_size(arguments)};
  if (arguments.is("CenterCrop")) return {.kind = Kind::center_crop, .size = read_size(arguments)};
  if (arguments.is("RandomFlip")) return read_flip(arguments);
  if (arguments.is("RandomRotation")) {
    return {.kind = Kind::rotation,
            .factors = {read_factor(arguments.require("factor"), -1, 1)},
            .sampling = read_sampling(arguments)};
  }
  if (arguments.is("RandomZoom")) return read_by_axis(arguments, Kind::zoom);
  if (arguments.is("RandomTranslation")) return read_by_axis(arguments, Kind::translation);
  if (arguments.is("RandomBrightness")) return read_colour(arguments, Kind::brightness);
  if (arguments.is("RandomContrast")) return read_colour(arguments, Kind::contrast);
  if (arguments.is("Rescaling")) {
    throw InputError(arguments.place() + ": Rescaling is no augmentation.",
                     "Use --rescale, or make it a layer of the model.");
  }
  arguments.refuse_name({"Resizing", "CenterCrop", "RandomCrop", "RandomFlip", "RandomRotation",
                         "RandomZoom", "RandomTranslation", "RandomBrightness", "RandomContrast"});
}

AugmentSetting::Resizing read_resizing(Arguments& arguments) {
  AugmentSetting::Resizing resizing{read_size(arguments)};
  if (!arguments.boolean("antialias", false)) resizing.filter = Filter::bilinear;
  if (arguments.choice("interpolation", {"bilinear", "nearest"}) == 1) {
    resizing.filter = Filter::nearest;
  }
  return resizing;
}

void finish(Arguments& arguments) {
  // All draws follow the job's seed.
  for (const char* key : {"name", "seed"}) arguments.find(key);
  arguments.choice("data_format", {"channels_last"});
  arguments.finish();
}

}  // namespace

bool Transform::keeps_bytes() const {
  // Allows for the rounding in 1 / (1 / 255).
  const auto is_byte = [](double value) { return value > -0.01 && value < 255.01; };
  if (!moves_pixels()) return is_byte(value_range.low) && is_byte(value_range.high);
  return sampling.fill != Fill::constant || is_byte(sampling.fill_value);
}

Transform Transform::before_scaling(double scale, double offset) const {
  const auto unscaled = [&](double value) { return (value - offset) / scale; };
  Transform result = *this;
  if (sampling.fill == Fill::constant) {
    result.sampling.fill_value = static_cast<float>(unscaled(sampling.fill_value));
  }
  // A negative scale reverses the range, and with it the direction of a change of brightness.
  result.value_range = {unscaled(value_range.low), unscaled(value_range.high)};
  return result;
}

Transform Transform::of_layer(const Config& config) {
  Arguments arguments(config, "layer");
  Transform transform = read_transform(arguments);
  finish(arguments);
  if (transform.kind == Kind::random_crop) transform.kind = Kind::shift;
  return transform;
}

bool AugmentSetting::crops() const { return std::ranges::any_of(transforms, &Transform::is_crop); }

AugmentSetting AugmentSetting::parse(const Config* list) {
  constexpr std::size_t kMostTransforms = 64;
  AugmentSetting augmentation;
  if (!list) return augmentation;
  if (list->items.size() > kMostTransforms) list->refuse("at most 64 transforms");
  std::vector<Config> configs = list->elements();
  if (list->is_scalar()) {
    configs.clear();
    for (const std::string& name : list->names()) configs.emplace_back(*list).text = name;
  }
  for (const Config& config : configs) {
    Arguments arguments(config, "transform");
    if (!arguments.is("Resizing")) {
      augmentation.transforms.push_back(read_transform(arguments));
    } else if (&config == configs.data()) {
      augmentation.resizing = read_resizing(arguments);
    } else {
      throw InputError(arguments.place() + ": Resizing is not the first transform.",
                       "Move it to the front. The result of the last one is resized to the model's "
                       "input anyway.");
    }
    finish(arguments);
  }
  return augmentation;
}

Shape with_trailing(Shape size, const Shape& trailing) {
  std::ranges::copy(trailing, size.end() - std::ssize(trailing));
  return size;
}

}  // namespace trainer
