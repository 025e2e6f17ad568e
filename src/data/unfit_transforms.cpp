#include "data/unfit_transforms.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "data/describe.h"
#include "data/shapes.h"

namespace trainer {
namespace {

/// What the transform needs, and these images are not. Null if they serve.
const char* unmet_need(const Transform& transform, const Column& images) {
  using enum Transform::Kind;
  const Shape shape = images.shape();
  const std::int64_t channels = shape.back();
  if ((transform.kind == saturation || transform.kind == hue) && channels != 3) {
    return "RGB colours";
  }
  if (transform.resizes() && (shape.size() != 3 || transform.size.size() != 2)) {
    return "flat images";
  }
  if (transform.filling.size() > 1 && std::ssize(transform.filling) != channels) {
    return "a channel for each number of its fill_value";
  }
  const bool is_photograph = shape.size() == 3 && (channels == 1 || channels == 3) &&
                             images.probes().all_bytes && !images.probes().has_gaps;
  return transform.kind == rand_augment && !is_photograph ? "8-bit photographs in grey or RGB"
                                                          : nullptr;
}

void require_fitting_transform(const Transform& transform, const Columns& columns) {
  const std::string subject = transform.place + ": " + transform.name;
  for (const Column& input : columns.inputs) {
    const char* need = is_spatial(input.shape()) ? unmet_need(transform, input) : nullptr;
    if (!need) continue;
    throw InputError(
        fmt::format("{} needs {}, but {} holds {} of shape {}.", subject, need,
                    in_quotes(input.entry().name), input.probes().all_bytes ? "bytes" : "numbers",
                    to_string(input.shape())),
        "Remove it. docs/augmentation.md lists the transforms for any image or volume.");
  }
  if (transform.kind == Transform::Kind::elastic && columns.needs.has_points()) {
    throw InputError(subject + " bends the images, and points cannot follow that.", "Remove it.");
  }
  if (transform.foreground == 0 || columns.targets.empty()) return;
  if (!first_mask(columns) || columns.source.loader) {
    throw InputError(subject + " can favour the foreground only with masks from files or arrays.",
                     "Remove its 'foreground'.");
  }
}

/// Why two samples cannot be mixed. Null if they can.
const char* obstacle_to_mixing(const Columns& columns) {
  const DataNeeds& needs = columns.needs;
  if (needs.has_spatial_output) {
    return "the targets are masks or images, which a blend of two would spoil";
  }
  if (needs.has_points()) return "a blend of two sets of points is neither's place";
  if (columns.pairing != Pairing::none) return "a pair of mixed samples has no target";
  if (columns.source.loader) return "a script's loader gives each sample only once";
  if (std::ranges::any_of(needs.inputs, &DataNeeds::Input::index_limit)) {
    return "token ids cannot be blended";
  }
  const auto ignores = [](const TargetRule& rule) { return rule.ignored_class.has_value(); };
  return std::ranges::any_of(needs.targets, ignores) ? "a mixed label cannot be ignored" : nullptr;
}

}  // namespace

std::optional<std::size_t> first_mask(const Columns& columns) {
  const Descriptions found = describe(columns);
  for (std::size_t k = 0; k < columns.targets.size() && columns.pairing == Pairing::none; ++k) {
    if (found.targets[k].has_classes() && is_spatial(columns.targets[k].shape())) return k;
  }
  return std::nullopt;
}

void require_fitting_transforms(const Columns& columns) {
  const AugmentSetting& augmentation = columns.needs.augmentation;
  for (const Transform& transform : augmentation.transforms) {
    require_fitting_transform(transform, columns);
  }
  if (augmentation.resizing && augmentation.resizing->framing.way != Framing::Way::stretch &&
      columns.needs.has_points()) {
    throw InputError("points cannot follow a Resizing that crops or pads.",
                     "Remove crop_to_aspect_ratio and pad_to_aspect_ratio.");
  }
  if (augmentation.mixings.empty()) return;
  if (const char* obstacle = obstacle_to_mixing(columns)) {
    const Mixing& mixing = augmentation.mixings[0];
    throw InputError(
        fmt::format("{}: {} does not fit this job: {}.", mixing.place, mixing.name, obstacle),
        "Remove it from 'augment'.");
  }
}

}  // namespace trainer
