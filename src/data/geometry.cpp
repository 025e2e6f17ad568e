#include "data/geometry.h"

#include <fmt/format.h>

#include "base/error.h"
#include "data/shapes.h"

namespace trainer {
namespace {

using Kind = Transform::Kind;

void require_axes(const Columns& columns) {
  const AugmentSetting& augmentation = columns.needs.augmentation;
  const bool needs_depth = std::ranges::any_of(augmentation.transforms, &Transform::needs_depth) ||
                           (augmentation.resizing && augmentation.resizing->size.size() == 3);
  if (!columns.leader && (augmentation.resizing || !augmentation.transforms.empty())) {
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

}  // namespace

bool is_inset(const Shape& output_size, const Shape& input_size) {
  return output_size.back() < input_size.back() && 2 * output_size.back() > input_size.back() + 1;
}

Geometry::Geometry(const Columns& columns, bool is_training) {
  require_axes(columns);
  const Transforms& all = columns.needs.augmentation.transforms;
  if (is_training) {
    shape_with(columns, all);
    return;
  }
  Transforms centred, whole;
  for (const Transform& transform : all) {
    if (transform.is_crop()) centred.push_back({.kind = Kind::center_crop, .size = transform.size});
    if (transform.kind == Kind::center_crop) whole.push_back(transform);
  }
  shape_with(columns, centred);
  if (centred.size() == whole.size()) return;
  is_tiled = centred.size() == 1 && can_tile(columns);
  if (is_tiled || !takes_whole_images(columns)) return;
  try {
    shape_with(columns, whole);
  } catch (const InputError&) {
    // A U-Net, say, takes only multiples of 16. The summary shows the size that is used.
    shape_with(columns, centred);
  }
}

bool Geometry::can_tile(const Columns& columns) const {
  if (!columns.needs.targets.empty()) return false;
  const Shape size = without_last(inputs[*columns.leader]);
  const auto has_that_size = [&](const Shape& shape) {
    return is_spatial(shape) && without_last(shape) == size;
  };
  return size.size() >= transforms[0].size.size() &&
         with_trailing(size, transforms[0].size) == size &&
         std::ranges::all_of(inputs, has_that_size) && std::ranges::all_of(outputs, has_that_size);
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
  const Column& column = columns.targets[k];
  target.follows_input = follows(column);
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
