#include "data/geometry.h"

#include <fmt/format.h>

#include "base/error.h"
#include "data/shapes.h"
#include "data/unfit_transforms.h"

namespace trainer {
namespace {

using Kind = Transform::Kind;

void require_axes(const Columns& columns) {
  const AugmentSetting& augmentation = columns.needs.augmentation;
  const bool needs_depth = std::ranges::any_of(augmentation.transforms, &Transform::needs_depth) ||
                           (augmentation.resizing && augmentation.resizing->size.size() == 3);
  if (!columns.leader && (augmentation.resizing || !augmentation.transforms.empty() ||
                          !augmentation.mixings.empty())) {
    throw InputError("'augment' is set, but no input of the model is an image or a volume.",
                     "Give the Input a shape such as [28, 28, 1], or remove 'augment'.");
  }
  for (std::size_t i = 0; i < columns.inputs.size(); ++i) {
    const Transforms& layers = columns.needs.inputs[i].layers;
    const Shape shape = columns.inputs[i].shape();
    if (layers.empty() || shape.size() == 4) continue;
    if (shape.size() == 3 && std::ranges::none_of(layers, &Transform::needs_depth)) continue;
    throw InputError(
        fmt::format("the model's Random* layers cannot transform an input of shape {}.",
                    to_string(shape)),
        "They take images with an axis of channels, and a depth only in volumes.");
  }
  for (const Column& input : columns.inputs) {
    if (!needs_depth || input.shape().size() != 3) continue;
    throw InputError(fmt::format("'augment' names a depth, but {} holds flat images.",
                                 in_quotes(input.entry().name)),
                     "Remove the depth.");
  }
}

/// A resized crop shows a classifier the usual seven eighths, and any other model the whole image.
Transform centred_form(const Transform& crop, bool has_spatial_output) {
  if (!crop.resizes()) return {.kind = Kind::center_crop, .size = crop.size};
  constexpr double kArea = 0.875 * 0.875;
  const double ratio = static_cast<double>(crop.size[1]) / static_cast<double>(crop.size[0]);
  return {.kind = Kind::center_resized_crop,
          .factors = {has_spatial_output ? Interval{1, 1} : Interval{kArea, kArea},
                      has_spatial_output ? Interval{0, INFINITY} : Interval{ratio, ratio}},
          .size = crop.size};
}

bool takes_whole_images(const Columns& columns) {
  for (std::size_t i = 0; i < columns.inputs.size(); ++i) {
    const Column& input = columns.inputs[i];
    if (!is_spatial(input.shape())) continue;
    const Shape& wanted = columns.needs.inputs[i].shape;
    if (wanted[input.shape().size() - 2] != kFree) return false;
    if (input.probes().shapes_differ && !columns.needs.augmentation.resizing) return false;
  }
  return true;
}

Shape input_shape(const Column& column, const Shape& wanted, const Transforms& transforms) {
  Shape shape = column.shape();
  for (const Transform& transform : transforms) {
    if (!is_spatial(shape) || !transform.is_crop()) continue;
    shape = with_last(with_trailing(without_last(shape), transform.size), shape.back());
  }
  return filled_from(wanted, shape);
}

/// The size of the middle of the leading input that an output stands for.
Shape covered_by(const Shape& output, const Shape& input, const Transforms& layers) {
  Shape size = without_last(input);
  for (const Transform& layer : layers) {
    if (layer.kind == Kind::shift) size = with_trailing(size, layer.size);
  }
  return is_inset(without_last(output), size) ? without_last(output) : size;
}

}  // namespace

bool is_dense_output(const Shape& output, const Shape& input) {
  return output.size() == input.size() && element_count(without_last(output)) > 1;
}

bool is_inset(const Shape& output_size, const Shape& input_size) {
  return output_size.back() < input_size.back() && 2 * output_size.back() > input_size.back() + 1;
}

Geometry::Geometry(const Columns& columns, bool is_training) {
  require_axes(columns);
  require_fitting_transforms(columns);
  const Transforms& all = columns.needs.augmentation.transforms;
  if (is_training) {
    shape_with(columns, all);
    return;
  }
  Transforms centred, whole;
  for (const Transform& transform : all) {
    if (!transform.is_crop()) continue;
    centred.push_back(centred_form(transform, columns.needs.has_spatial_output));
    if (transform.kind != Kind::random_crop) whole.push_back(centred.back());
  }
  shape_with(columns, centred);
  const bool augment_crops = centred.size() != whole.size();
  if (augment_crops || columns.needs.model_crops()) choose_tiles(columns);
  if (is_tiled || !augment_crops || !takes_whole_images(columns)) return;
  try {
    shape_with(columns, whole);
  } catch (const InputError&) {
    // A U-Net, say, takes only multiples of 16. The summary shows the size that is used.
    shape_with(columns, centred);
  }
}

void Geometry::choose_tiles(const Columns& columns) {
  const DataNeeds& needs = columns.needs;
  const std::size_t leader = columns.leader.value();
  const Shape size = without_last(inputs[leader]);
  const auto is_other_image = [&](const Shape& input) {
    return is_spatial(input) && without_last(input) != size;
  };
  // The points that tiles find cannot be blended.
  if (columns.pairing != Pairing::none || std::ranges::any_of(inputs, is_other_image) ||
      needs.has_points()) {
    return;
  }
  Shape core;
  for (const Shape& output : outputs) {
    if (!is_dense_output(output, inputs[leader])) continue;
    const Shape covered = covered_by(output, inputs[leader], needs.inputs[leader].layers);
    if (!core.empty() && covered != core) return;
    core = covered;
  }
  if (core.empty()) return;
  is_tiled = true;
  tile = size;
  for (const Transform& crop : transforms) tile = with_trailing(tile, crop.size);
  for (std::size_t axis = 0; axis < size.size(); ++axis) {
    tile_core.push_back(std::max<std::int64_t>(core[axis] * tile[axis] / size[axis], 1));
  }
}

Geometry Geometry::joined(const Columns& columns, const Shape& image_size,
                          const std::vector<Shape>& whole_outputs) const {
  Geometry whole = *this;
  whole.is_tiled = false;
  whole.transforms.clear();
  for (Shape& input : whole.inputs) {
    if (is_spatial(input)) input = with_last(image_size, input.back());
  }
  whole.outputs = whole_outputs;
  for (std::size_t k = 0; k < targets.size(); ++k) {
    whole.targets[k] = whole.shape_target(columns, k, true);
    whole.targets[k].covered = image_size;
  }
  return whole;
}

void Geometry::shape_with(const Columns& columns, Transforms chosen) {
  const DataNeeds& needs = columns.needs;
  transforms = std::move(chosen);
  inputs.clear();
  for (std::size_t i = 0; i < needs.inputs.size(); ++i) {
    inputs.push_back(input_shape(columns.inputs[i], needs.inputs[i].shape, transforms));
  }
  if (needs.output_shapes) outputs = needs.output_shapes(inputs);
  const bool moves = columns.leader && (needs.augmentation.changes_size() ||
                                        std::ranges::any_of(transforms, &Transform::moves_pixels) ||
                                        std::ranges::any_of(needs.inputs[*columns.leader].layers,
                                                            &Transform::moves_pixels));
  targets.clear();
  for (std::size_t k = 0; k < needs.targets.size(); ++k) {
    targets.push_back(shape_target(columns, k, moves));
  }
}

Geometry::Target Geometry::shape_target(const Columns& columns, std::size_t k, bool moves) const {
  Target target{columns.needs.targets[k]};
  TargetRule& rule = target.rule;
  if (!outputs.empty()) rule.output_shape = outputs[k];
  if (columns.pairing != Pairing::none) return {rule, {1}};
  const auto follows = [&](const Column& column) {
    return columns.is_dense(column, rule) && (moves || column.entry().sizes_vary());
  };
  if (columns.leader && rule.output_shape.size() == inputs[*columns.leader].size()) {
    target.covered = covered_by(rule.output_shape, inputs[*columns.leader],
                                columns.needs.inputs[*columns.leader].layers);
  }
  const Column& column = columns.targets[k];
  target.follows_input = follows(column);
  if (target.follows_input && rule.shape) {
    throw InputError("targets with a target_shape of their own cannot move with their images.",
                     "Keep only RandomBrightness and RandomContrast.");
  }
  target.shape = column.entry().sizes_vary() ? column.shape() : without_batch(column.entry().shape);
  if (target.follows_input) {
    target.shape = with_last(without_last(rule.output_shape), column.shape().back());
  }
  if (!rule.accepts(target.shape)) {
    throw InputError(
        fmt::format("{} in {} has samples of shape {}, but the loss needs {}.",
                    in_quotes(column.entry().name), columns.source.path.string(),
                    to_string(column.shape()), rule.expectation()),
        column.entry().content == Content::masks
            ? "For masks of class numbers, use sparse_categorical_crossentropy; for two "
              "classes, one sigmoid unit will do too."
            : "Check the last layer and the loss, or choose other --targets.");
  }
  if (columns.weights.empty()) return target;
  const Column& weights = columns.weights[k];
  target.weights_follow = follows(weights) && weights.shape().back() == 1;
  if (!target.weights_follow && element_count(weights.shape()) != 1 &&
      !conform(weights.shape(), without_last(rule.output_shape))) {
    throw InputError(fmt::format("the sample weights {} have the shape {}, for an output of {}.",
                                 in_quotes(weights.entry().name), to_string(weights.shape()),
                                 to_string(rule.output_shape)),
                     "Give one weight for each sample, or one for each position of the output.");
  }
  return target;
}

}  // namespace trainer
