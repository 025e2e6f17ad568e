#include "tasks/data_needs.h"

#include <fmt/format.h>

#include "base/error.h"
#include "data/shapes.h"

namespace trainer {
namespace {

/// An output of a single number counts as a row of one.
Shape as_rows(const Shape& output) { return output.empty() ? Shape{1} : output; }

std::vector<Shape> output_shapes(const Model& model, const std::vector<Shape>& inputs) {
  std::vector<Shape> shapes = model.output_shapes(inputs);
  std::ranges::transform(shapes, shapes.begin(), as_rows);
  return shapes;
}

TargetRule rule_of(const TaskSpec& spec, const ModelOutput& output, const TargetNeeds& needs) {
  return {.kind = static_cast<TargetRule::Kind>(needs.kind),
          .output_shape = as_rows(output.shape),
          .ignored_class = needs.ignored_class,
          .class_weights = spec.data.class_weights,
          .named_class_weights = spec.data.named_class_weights,
          .is_quantity = needs.is_quantity,
          .name = output.name,
          .channels_first = output.channels_first && !needs.shape,
          .is_multi_label = needs.is_multi_label,
          .is_distance = needs.is_distance,
          .is_overlap = needs.is_overlap,
          .shape = needs.shape};
}

std::vector<DataNeeds::Output> outputs_of(const TaskSpec& spec) {
  using enum DataNeeds::Output::Activation;
  const std::vector<TargetNeeds> needs =
      spec.objective ? spec.objective->target_needs() : spec.data.trained_needs;
  const bool has_skips =
      std::ranges::count(spec.model.describe(), "Concatenate", &LayerShapes::type) > 0;
  std::vector<DataNeeds::Output> outputs;
  for (const ModelOutput& from : spec.model.outputs()) {
    const std::size_t k = outputs.size();
    DataNeeds::Output& output = outputs.emplace_back(
        DataNeeds::Output{from.name, as_rows(from.shape), other, {from.least, from.most}});
    if (from.gives_probabilities) output.activation = from.ends_in_sigmoid ? sigmoid : softmax;
    if (k < needs.size()) output.rule = rule_of(spec, from, needs[k]);
    // Its targets keep the name that it had in training.
    const std::vector<Description>& trained = spec.data.trained.targets;
    if (output.rule && k < trained.size() && !trained[k].name.empty()) {
      output.rule->name = trained[k].name;
    }
    output.follows_skips = has_skips;
    if (k < spec.data.output_kinds.size()) output.stated_kind = spec.data.output_kinds[k];
    if (spec.data.trained_targets.size() != spec.model.outputs().size()) continue;
    output.trained_target = spec.data.trained_targets[k];
    const Names& inputs = spec.data.trained_inputs;
    output.was_its_input = inputs.empty() ? output.trained_target == "x"
                                          : std::ranges::count(inputs, output.trained_target) > 0;
  }
  return outputs;
}

AugmentSetting augmentation_of(const DataSettings& data) {
  AugmentSetting augmentation =
      AugmentSetting::parse(data.augment.is_null() ? nullptr : &data.augment);
  if (!data.tile.empty()) {
    augmentation.transforms = {{.kind = Transform::Kind::random_crop, .size = data.tile}};
  }
  return augmentation;
}

Shape size_after(const AugmentSetting& augmentation, const Shape& shape) {
  if (!is_spatial(shape)) return shape;
  Shape size = without_last(shape);
  const auto take = [&](const Shape& given) {
    if (given.size() <= size.size()) size = with_trailing(size, given);
  };
  if (augmentation.resizing) take(augmentation.resizing->size);
  for (const Transform& transform : augmentation.transforms) take(transform.size);
  return filled_from(shape, with_last(size, shape.back()));
}

}  // namespace

DataNeeds needs_of(const TaskSpec& spec) {
  const DataSettings& data = spec.data;
  DataNeeds needs{.output_shapes = std::bind_front(output_shapes, std::cref(spec.model)),
                  .has_spatial_output =
                      std::ranges::any_of(spec.model.outputs(), is_spatial, &ModelOutput::shape),
                  .outputs = outputs_of(spec),
                  .input_arrays = data.inputs,
                  .target_arrays = data.targets,
                  .weight_arrays = data.sample_weights,
                  .rescale = data.rescale,
                  .target_rescale = data.target_rescale,
                  .standardizes = data.standardize,
                  .missing_value = data.missing_value,
                  .scans = data.scans,
                  .augmentation = augmentation_of(data),
                  .seed = spec.data.seed,
                  .skip_bad_samples = data.skip_bad_samples,
                  .cache = {data.cache_folder, data.cache_bytes, !data.fills_cache}};
  for (const DataNeeds::Output& output : needs.outputs) {
    if (spec.objective && output.rule) needs.targets.push_back(*output.rule);
  }
  for (const ModelInput& input : spec.model.inputs()) {
    Transforms layers;
    for (const Augmentation& layer : input.augmentations) {
      std::ranges::move(Transform::of_layer(layer.config, layer.scale, layer.offset),
                        std::back_inserter(layers));
    }
    needs.inputs.push_back({input.name, input.shape, input.index_limit.value_or(0), input.is_scaled,
                            layers, is_channels_first(spec.model, input.name), input.padding,
                            input.takes_raw_pixels});
  }
  return needs;
}

SourceOptions source_options(const DataSettings& data, Purpose purpose) {
  return {.purpose = purpose,
          .cache_folder = data.cache_folder,
          .cache_bytes = data.cache_bytes.value_or(UINT64_MAX),
          .inputs = data.inputs,
          .targets = data.targets,
          .weights = data.sample_weights,
          .split_by = purpose == Purpose::training || data.window > 0 ? data.split_by : "",
          .window = data.window,
          .horizon = data.horizon,
          .missing_value = data.missing_value,
          .skip_bad_samples = data.skip_bad_samples,
          .images = data.images,
          .table = data.table,
          .insists_on_inputs = purpose == Purpose::testing && !data.inputs.empty(),
          .insists_on_targets = purpose == Purpose::testing && !data.targets.empty()};
}

void describe_model(const DataNeeds& needs, SourceOptions& options) {
  for (const DataNeeds::Input& input : needs.inputs) options.input_shapes.push_back(input.shape);
  options.target_count = needs.targets.size();
  for (const TargetRule& rule : needs.targets) {
    options.target_shapes.push_back(rule.output_shape);
    if (rule.kind == TargetRule::Kind::probabilities && rule.is_multi_label) {
      options.mask_use = MaskUse::overlapping_labels;
    }
  }
  options.targets_are_values = std::ranges::any_of(needs.targets, &TargetRule::is_quantity);
  // Several steps ahead have an axis of their own.
  const std::size_t rank = options.window > 0 && options.horizon > 1 ? 2 : 1;
  for (const TargetRule& rule : needs.targets) {
    const bool has_labels = rule.is_multi_label && rule.kind == TargetRule::Kind::probabilities &&
                            rule.output_shape.size() == rank && rule.output_shape.back() > 1;
    options.label_sets.push_back({has_labels ? rule.output_shape.back() : 0});
  }
}

void describe_categories(const Descriptions& trained, SourceOptions& options) {
  for (const Description& input : trained.inputs) {
    std::ranges::copy(input.categories, std::back_inserter(options.categories));
  }
  for (std::size_t k = 0; k < std::min(trained.targets.size(), options.label_sets.size()); ++k) {
    const Names& labels = trained.targets[k].columns;
    if (std::ssize(labels) == options.label_sets[k].count) options.label_sets[k].names = labels;
  }
}

BatchLayout plain_fields(const TaskSpec& spec) {
  const DataNeeds needs = needs_of(spec);
  BatchLayout layout;
  std::vector<Shape> shapes;
  for (const DataNeeds::Input& input : needs.inputs) {
    const Shape& shape = shapes.emplace_back(size_after(needs.augmentation, input.shape));
    if (has_free_size(shape)) {
      throw InputError(
          fmt::format("the input {} has free sizes: {}.", in_quotes(input.name), to_string(shape)),
          "Fill them with --input-shape.");
    }
    layout.inputs.push_back({shape});
  }
  const std::vector<Shape> outputs = needs.output_shapes(shapes);
  for (std::size_t k = 0; k < needs.targets.size(); ++k) {
    TargetRule rule = needs.targets[k];
    rule.output_shape = outputs[k];
    const bool takes_labels =
        rule.kind == TargetRule::Kind::classes && needs.augmentation.mixings.empty();
    layout.targets.push_back(
        {rule.shape.value_or(takes_labels ? without_last(rule.output_shape) : rule.output_shape)});
    layout.targets.back().has_gaps = needs.missing_value.has_value();
    layout.weights.emplace_back();
    layout.units.emplace_back();
    if (!rule.class_weights.empty() || !rule.named_class_weights.empty() ||
        !needs.weight_arrays.empty() || spec.data.balancing == Balancing::by_weights) {
      layout.weights.back() = Field{{rule.rows()}};
    }
    const Field vector{{rule.output_shape.back()}};
    if (spec.data.standardize && rule.is_quantity) layout.units.back() = Units{vector, vector};
  }
  return layout;
}

}  // namespace trainer
