#include "data/transforms/transforms.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/arguments.h"
#include "base/error.h"
#include "data/transforms/rand_augment.h"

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

/// A pair of bounds, or one number for the upper bound.
Interval read_from_zero(Arguments& arguments, const char* key, Interval fallback) {
  const Config* given = arguments.find(key);
  return given ? read_factor(*given, 0, 1) : fallback;
}

/// A pair of bounds, or one number for both.
Interval read_range(const Config& range, double least, double most) {
  if (!range.is_scalar()) return read_factor(range, least, most);
  return {range.number(least, most), range.number(least, most)};
}

double read_probability(Arguments& arguments, const char* key, double fallback) {
  const Config* given = arguments.find(key);
  return given ? given->number(0, 1) : fallback;
}

/// Keras draws the probability itself from the range `factor`.
double read_chance(Arguments& arguments) {
  const Interval chance = read_from_zero(arguments, "factor", {0, 1});
  return (chance.low + chance.high) / 2;
}

Transform read_flip(Arguments& arguments) {
  const Config* mode = arguments.find("mode");
  const unsigned axes = mode ? flipped_axes(*mode) : 0b011;
  Transform flip{Kind::flip};
  for (unsigned axis = 0; axis < 3; ++axis) {
    if ((axes >> axis & 1U) != 0) flip.factors[axis] = Interval{-1, 1};
  }
  return flip;
}

Transform read_random_crop(Arguments& arguments) {
  return {.kind = Kind::random_crop,
          .size = read_size(arguments),
          .foreground = read_probability(arguments, "foreground", 0)};
}

Transform read_resized_crop(Arguments& arguments) {
  const Config *area = arguments.find("scale"), *ratio = arguments.find("ratio");
  return {.kind = Kind::resized_crop,
          .factors = {area ? read_range(*area, 1e-4, 1) : Interval{0.08, 1},
                      ratio ? read_range(*ratio, 0.01, 100) : Interval{3.0 / 4, 4.0 / 3}},
          .size = read_size(arguments)};
}

Transform read_rotation(Arguments& arguments) {
  return {.kind = Kind::rotation,
          .factors = {read_factor(arguments.require("factor"), -1, 1)},
          .sampling = read_sampling(arguments)};
}

Transform read_shear(Arguments& arguments) {
  return {.kind = Kind::shear,
          .factors = {read_from_zero(arguments, "x_factor", {}),
                      read_from_zero(arguments, "y_factor", {})},
          .sampling = read_sampling(arguments)};
}

Transform read_elastic(Arguments& arguments) {
  arguments.find("value_range");  // Interpolation never leaves it.
  return {.kind = Kind::elastic,
          .factors = {read_from_zero(arguments, "scale", {0, 1})},
          .sampling = read_sampling(arguments),
          .probability = read_chance(arguments)};
}

template <Kind kKind>
Transform read_by_axis(Arguments& arguments) {
  Transform transform{.kind = kKind, .sampling = read_sampling(arguments)};
  transform.factors[1] = read_factor(arguments.require("height_factor"), -1, 1);
  const Config* width =
      kKind == Kind::zoom ? arguments.find("width_factor") : &arguments.require("width_factor");
  if (width) transform.factors[0] = read_factor(*width, -1, 1);
  if (const Config* depth = arguments.find("depth_factor")) {
    transform.factors[2] = read_factor(*depth, -1, 1);
  }
  return transform;
}

Transform colour_change(Arguments& arguments, Kind kind, const Interval& factor) {
  Transform transform{.kind = kind, .factors = {factor}};
  if (const Config* range = arguments.find("value_range")) {
    if (!range->is_list()) range->refuse("a list of two numbers");
    transform.value_range = read_factor(*range, -1e30, 1e30);
    transform.clipping = Transform::Clipping::always;
  }
  return transform;
}

Transform read_colour(Arguments& arguments, Kind kind, const Config& factor) {
  const Interval range = read_factor(factor, kind == Kind::hue || kind == Kind::saturation ? 0 : -1,
                                     kind == Kind::contrast ? 100 : 1);
  if (kind != Kind::contrast || !factor.is_list()) return colour_change(arguments, kind, range);
  // Keras draws from 1 - lower to 1 + upper.
  return colour_change(arguments, kind, {-factor.items[0].number(0, 1), factor.items[1].number(0)});
}

template <Kind kKind>
Transform read_by_factor(Arguments& arguments) {
  return read_colour(arguments, kKind, arguments.require("factor"));
}

Transform read_gamma(Arguments& arguments) {
  const Config* gamma = arguments.find("gamma");
  return colour_change(arguments, Kind::gamma,
                       gamma ? read_range(*gamma, 0.01, 100) : Interval{0.7, 1.5});
}

Transform read_noise(Arguments& arguments) {
  return colour_change(arguments, Kind::noise, read_range(arguments.require("stddev"), 0, 1e30));
}

Transform read_erasing(Arguments& arguments) {
  Transform erasing =
      colour_change(arguments, Kind::erasing, read_from_zero(arguments, "scale", {0.02, 0.33}));
  erasing.probability = read_chance(arguments);
  const Config* given = arguments.find("fill_value");
  for (const Config& value : given ? given->elements() : std::vector<Config>{}) {
    erasing.filling.push_back(static_cast<float>(value.number()));
  }
  return erasing;
}

Transforms read_jitter(Arguments& arguments) {
  Transforms all;
  for (const auto& [key, kind] : {std::pair{"brightness_factor", Kind::brightness},
                                  {"contrast_factor", Kind::contrast},
                                  {"saturation_factor", Kind::saturation},
                                  {"hue_factor", Kind::hue}}) {
    const Config* factor = arguments.find(key);
    if (factor) all.push_back(read_colour(arguments, kind, *factor));
  }
  if (all.empty()) arguments.require("brightness_factor");
  return all;
}

Transforms read_rand_augment(Arguments& arguments) {
  constexpr std::int64_t kMostOperations = 16;
  Transform one{.kind = Kind::rand_augment,
                .factors = {read_from_zero(arguments, "factor", {0, 0.5})},
                .sampling = read_sampling(arguments)};
  const Names& known = RandAugment::operation_names();
  if (const Config* chosen = arguments.find("operations")) {
    for (const Config& name : chosen->elements()) one.operations.push_back(name.choice(known));
    if (one.operations.empty()) chosen->refuse("at least one operation");
  } else {
    one.operations.resize(known.size());
    std::iota(one.operations.begin(), one.operations.end(), 0);
  }
  if (const Config* range = arguments.find("value_range")) {
    const Interval stated = read_factor(*range, -1e30, 1e30);
    if (stated.low != 0 || stated.high != 255) range->refuse("[0, 255], as the photographs are");
  }
  const Config* count = arguments.find("num_ops");
  return Transforms(count ? count->integer(1, kMostOperations) : 2, one);
}

template <auto kRead>
Transforms read_one(Arguments& arguments) {
  return {kRead(arguments)};
}

Transform read_center_crop(Arguments& arguments) {
  return {.kind = Kind::center_crop, .size = read_size(arguments)};
}

struct TransformEntry {
  const char* name;
  Transforms (*read)(Arguments&);
};

constexpr auto kTransforms = std::to_array<TransformEntry>({
    {"CenterCrop", read_one<read_center_crop>},
    {"RandomCrop", read_one<read_random_crop>},
    {"RandomResizedCrop", read_one<read_resized_crop>},
    {"RandomFlip", read_one<read_flip>},
    {"RandomRotation", read_one<read_rotation>},
    {"RandomZoom", read_one<read_by_axis<Kind::zoom>>},
    {"RandomTranslation", read_one<read_by_axis<Kind::translation>>},
    {"RandomShear", read_one<read_shear>},
    {"RandomElasticTransform", read_one<read_elastic>},
    {"RandomBrightness", read_one<read_by_factor<Kind::brightness>>},
    {"RandomContrast", read_one<read_by_factor<Kind::contrast>>},
    {"RandomSaturation", read_one<read_by_factor<Kind::saturation>>},
    {"RandomHue", read_one<read_by_factor<Kind::hue>>},
    {"RandomColorJitter", read_jitter},
    {"RandomGamma", read_one<read_gamma>},
    {"GaussianNoise", read_one<read_noise>},
    {"RandomErasing", read_one<read_erasing>},
    {"RandAugment", read_rand_augment},
});

Transforms read_transforms(Arguments& arguments) {
  Names known{"Resizing", "MixUp", "CutMix"};
  for (const TransformEntry& entry : kTransforms) {
    known.emplace_back(entry.name);
    if (!arguments.is(entry.name)) continue;
    Transforms all = entry.read(arguments);
    for (Transform& one : all) {
      one.name = entry.name;
      one.place = arguments.place();
      if (one.is_crop()) continue;
      one.probability = read_probability(arguments, "probability", one.probability);
    }
    return all;
  }
  if (arguments.is("Rescaling")) {
    throw InputError(arguments.place() + ": Rescaling is no augmentation.",
                     "Use --rescale, or make it a layer of the model.");
  }
  arguments.refuse_name(known);
}

AugmentSetting::Resizing read_resizing(Arguments& arguments) {
  AugmentSetting::Resizing resizing{read_size(arguments)};
  if (!arguments.boolean("antialias", false)) resizing.filter = Filter::bilinear;
  if (arguments.choice("interpolation", {"bilinear", "nearest"}) == 1) {
    resizing.filter = Filter::nearest;
  }
  if (arguments.boolean("crop_to_aspect_ratio", false)) resizing.framing.way = Framing::Way::crop;
  if (arguments.boolean("pad_to_aspect_ratio", false)) {
    if (resizing.framing.way == Framing::Way::crop) {
      arguments.require("pad_to_aspect_ratio").refuse("false, with crop_to_aspect_ratio");
    }
    resizing.framing = {Framing::Way::pad, static_cast<float>(arguments.number("fill_value", 0))};
    arguments.choice("fill_mode", {"constant"});
  }
  return resizing;
}

Mixing read_mixing(Arguments& arguments) {
  const bool cuts = arguments.is("CutMix");
  const Config* alpha = cuts ? nullptr : arguments.find("alpha");
  Mixing mixing{cuts, alpha ? read_range(*alpha, 1e-3, 100) : Interval{0.2, 0.2},
                read_probability(arguments, "probability", 1), arguments.name(), arguments.place()};
  if (cuts) mixing.alpha = read_from_zero(arguments, "factor", {0, 1});
  return mixing;
}

/// Validation could not tell at which scale the model has seen its images.
void require_single_resized_crop(const Transforms& transforms) {
  const auto resized = std::ranges::find_if(transforms, &Transform::resizes);
  if (resized == transforms.end() || std::ranges::count_if(transforms, &Transform::is_crop) == 1) {
    return;
  }
  throw InputError(resized->place + ": RandomResizedCrop does not go with another crop.",
                   "Keep one of them. Validation takes the centre by itself.");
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

Transforms Transform::of_layer(const Config& config, double scale, double offset) {
  Arguments arguments(config, "layer");
  Transforms all = read_transforms(arguments);
  finish(arguments);
  for (Transform& one : all) {
    if (one.kind == Kind::random_crop) one.kind = Kind::shift;
    one = one.before_scaling(scale, offset);
  }
  return all;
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
    if (arguments.is("MixUp") || arguments.is("CutMix")) {
      augmentation.mixings.push_back(read_mixing(arguments));
    } else if (!augmentation.mixings.empty()) {
      throw InputError(fmt::format("{}: {} comes after {}.", arguments.place(), arguments.name(),
                                   augmentation.mixings[0].name),
                       "Put MixUp and CutMix last. They mix samples that are finished.");
    } else if (!arguments.is("Resizing")) {
      std::ranges::move(read_transforms(arguments), std::back_inserter(augmentation.transforms));
    } else if (&config == configs.data()) {
      augmentation.resizing = read_resizing(arguments);
    } else {
      throw InputError(arguments.place() + ": Resizing is not the first transform.",
                       "Move it to the front. The result of the last one is resized to the model's "
                       "input anyway.");
    }
    finish(arguments);
  }
  require_single_resized_crop(augmentation.transforms);
  return augmentation;
}

unsigned flipped_axes(const Config& mode) {
  constexpr std::array<unsigned, 5> kAxes{0b011, 0b001, 0b010, 0b100, 0b111};
  return kAxes.at(
      mode.choice({"horizontal_and_vertical", "horizontal", "vertical", "depth", "all"}));
}

Shape with_trailing(Shape size, const Shape& trailing) {
  std::ranges::copy(trailing, size.end() - std::ssize(trailing));
  return size;
}

}  // namespace trainer
