#include "tasks/detection/needs.h"

#include <fmt/format.h>

#include <cmath>

#include "base/error.h"
#include "data/shapes.h"

namespace trainer::detection {
namespace {

void refuse_other_settings(const DataSettings& data) {
  for (const auto& [name, is_set] : {std::pair{"standardize", data.standardize},
                                     {"sample-weights", !data.sample_weights.empty()},
                                     {"window", data.window > 0},
                                     {"series", !data.table.series.empty()},
                                     {"time", !data.table.time.empty()},
                                     {"missing-value", data.missing_value.has_value()},
                                     {"labels", !data.images.labels.empty()},
                                     {"tile", !data.tile.empty()},
                                     {"clip", data.scans.intensity.clip.has_value()},
                                     {"spacing", !data.scans.spacing.empty()},
                                     {"standardize-each", data.scans.changes_scans()},
                                     {"sampling", data.balancing == Balancing::by_sampling}}) {
    if (!is_set) continue;
    throw InputError(fmt::format("'{}' does not apply to a model that finds objects.", name),
                     "Leave it out.");
  }
}

void require_outputs(const Model& model) {
  const std::vector<ModelOutput>& outputs = model.outputs();
  if (outputs.size() == 2 && outputs[0].shape.size() == 2 && outputs[1].shape.size() == 3) {
    const std::int64_t rows = outputs[0].shape[0], side = outputs[1].shape[1];
    if (outputs[0].shape[1] == kDetectionColumns && outputs[1].shape == Shape{rows, side, side}) {
      return;
    }
  }
  throw InputError(model.description().place + ": the outputs are not detections and masks.",
                   "End the model with the layer that finds objects, and name no other outputs.");
}

Transforms transforms_of(const TaskSpec& spec) {
  const Config& setting = spec.data.augment;
  AugmentSetting augmentation = AugmentSetting::parse(setting.is_null() ? nullptr : &setting);
  const auto require_suitable = [&](const Config& origin) {
    const auto suits = [](const Transform& one) {
      using enum Transform::Kind;
      return one.kind == brightness || one.kind == contrast || one.kind == gamma ||
             one.kind == noise || (one.kind == flip && !one.needs_depth());
    };
    if (!augmentation.resizing && augmentation.mixings.empty() &&
        std::ranges::all_of(augmentation.transforms, suits)) {
      return;
    }
    throw InputError(origin.place() + ": this augmentation cannot be applied to boxes and masks.",
                     "Use RandomFlip, RandomBrightness, RandomContrast, RandomGamma and "
                     "GaussianNoise. Images are resized to the model's input in any case.");
  };
  require_suitable(setting);
  for (const Augmentation& layer : spec.model.inputs()[0].augmentations) {
    std::ranges::move(
        Transform::of_layer(layer.config, layer.scale * spec.data.rescale, layer.offset),
        std::back_inserter(augmentation.transforms));
    require_suitable(layer.config);
  }
  return augmentation.transforms;
}

}  // namespace

Needs::Needs(const TaskSpec& spec) : rescale(spec.data.rescale), transforms(transforms_of(spec)) {
  refuse_other_settings(spec.data);
  require_outputs(spec.model);
  const Shape& shape = spec.model.inputs()[0].shape;
  if (spec.model.inputs().size() != 1 || shape.size() != 3 || has_free_size(shape)) {
    throw InputError(spec.model.description().place +
                         ": a model that finds objects takes one image of a fixed "
                         "size.",
                     "Give its Input a shape such as [320, 320, 3]. Each image is resized to fit.");
  }
  input = {shape[0], shape[1]};
  channels = shape[2];
  outputs = {spec.model.outputs()[0].shape, spec.model.outputs()[1].shape};
  const OwnObjective& objective = spec.model.own_objective().value();
  classes = objective.classes;
  most_objects = objective.targets.at(1).shape[0];
  patch_side = objective.targets.at(1).shape[1];
}

BatchLayout Needs::fields(DataType pixels) const {
  return {
      .inputs = {{.sample_shape = {input.height, input.width, channels},
                  .type = pixels,
                  .scale = pixels == DataType::u8 ? rescale : 1}},
      .targets = {{.sample_shape = {most_objects, kObjectColumns}},
                  {.sample_shape = {most_objects, patch_side, patch_side}, .type = DataType::u8}},
      .weights = {std::nullopt, std::nullopt},
      .units = {std::nullopt, std::nullopt}};
}

Size Needs::fitted(Size image) const {
  const auto ratio = [](double room, double size) { return room / size; };
  const double scale = std::min(ratio(input.height, image.height), ratio(input.width, image.width));
  const auto scaled = [&](double size) { return std::max(std::lround(size * scale), 1L); };
  return {scaled(image.height), scaled(image.width)};
}

}  // namespace trainer::detection
