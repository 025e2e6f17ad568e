#include "data/describe.h"

#include <algorithm>
#include <array>

#include "data/shapes.h"

namespace trainer {
namespace {

using Meaning = Description::Kind;
using Activation = DataNeeds::Output::Activation;

std::string axes_of(const Shape& shape) {
  constexpr std::array kByRank{"", "C", "TC", "YXC", "ZYXC"};
  return shape.size() < kByRank.size() ? kByRank[shape.size()] : "";
}

int bits_of(const Probes& probes, const ArrayEntry& entry) {
  if (probes.all_bytes) return 8;
  if (!probes.all_whole || probes.least < 0 || probes.most > 65535) return 32;
  if (probes.most > 255) return 16;
  // An array may hold photographs in any type, but a file has its depth for a reason.
  return !entry.sizes_vary() && probes.most > 16 ? 8 : 32;
}

/// What the stored samples tell of themselves.
Description as_stored(const Column& column, const Source& source) {
  const ArrayEntry& entry = column.entry();
  const Probes& probes = column.probes();
  Description description{.has_gaps = probes.has_gaps, .columns = entry.columns};
  description.categories = entry.categories;
  if (entry.columns.empty() && !source.inputs.empty() && !entry.sizes_vary()) {
    description.columns = {entry.name};
  }
  description.range = probes.range();
  description.bits = bits_of(probes, entry);
  return description;
}

Description describe_input(const Columns& columns, std::size_t i) {
  const DataNeeds::Input& input = columns.needs.inputs[i];
  const Column& column = columns.inputs[i];
  Description description = as_stored(column, columns.source);
  if (input.index_limit > 0) {
    description.kind = Meaning::token_ids;
    description.axes = input.shape.size() == 1 ? "T" : "";
    return description;
  }
  description.kind = is_spatial(column.shape()) ? Meaning::image : Meaning::values;
  if (input.padding && description.kind == Meaning::values) {
    description.kind = Meaning::padded_sequence;
  }
  description.padding = input.padding;
  description.axes = axes_of(column.shape());
  description.scale = columns.needs.rescale;
  return description;
}

Meaning classes_in(const Shape& shape, bool may_overlap) {
  if (!may_overlap || shape.empty() || shape.back() == 1) {
    return is_spatial(shape) ? Meaning::mask : Meaning::one_class;
  }
  return is_spatial(shape) ? Meaning::overlapping_masks : Meaning::labels;
}

Meaning measurements_in(const Shape& shape) {
  return is_spatial(shape) ? Meaning::image : Meaning::values;
}

bool is_like_input(const DataNeeds::Output& output, const Columns& columns) {
  return columns.leader && columns.inputs[*columns.leader].shape().back() == output.shape.back();
}

/// Without a loss, a segmenter looks much like an autoencoder. Only its channels can tell.
Meaning kind_by_layers(const DataNeeds::Output& output, const Columns& columns) {
  if (output.activation == Activation::softmax) return classes_in(output.shape, false);
  const bool is_sigmoid = output.activation == Activation::sigmoid;
  if (!is_spatial(output.shape)) {
    return is_sigmoid ? classes_in(output.shape, true) : Meaning::values;
  }
  const std::int64_t channels = output.shape.back();
  if (is_like_input(output, columns) || channels == 3 || (channels == 1 && !is_sigmoid)) {
    return Meaning::unknown;
  }
  return classes_in(output.shape, is_sigmoid);
}

/// `column` is null where a model predicts.
Meaning kind_by_loss(const DataNeeds::Output& output, const TargetRule& rule, const Column* column,
                     bool is_input) {
  const Shape& shape = output.shape;
  if (rule.is_distance || rule.shape) return Meaning::values;
  if (rule.kind == TargetRule::Kind::classes) {
    const bool holds_numbers = column && !shape.empty() && shape.back() > 1 &&
                               (column->shape().empty() || column->shape().back() != shape.back());
    return classes_in(shape, rule.is_multi_label && !holds_numbers);
  }
  if (output.activation == Activation::softmax) return classes_in(shape, rule.is_multi_label);
  const Content content = column ? column->entry().content : Content::numbers;
  if (content == Content::labels || content == Content::masks) return classes_in(shape, true);
  if (content == Content::images || is_input) return measurements_in(shape);
  const bool is_yes_or_no = column && column->probes().is_black_and_white;
  if (rule.kind == TargetRule::Kind::values) {
    const bool is_sigmoid = output.activation == Activation::sigmoid;
    return is_sigmoid && is_yes_or_no ? classes_in(shape, true) : measurements_in(shape);
  }
  // Cross-entropy also trains autoencoders, and a contrastive loss a distance.
  if (is_spatial(shape)) return column && !is_yes_or_no ? Meaning::image : classes_in(shape, true);
  return rule.is_multi_label ? classes_in(shape, true) : Meaning::values;
}

/// For prediction by a model whose file names its loss, but not the kinds of its outputs. `trained`
/// is what a checkpoint says all the same, and null for a file from Keras.
Meaning kind_without_targets(const DataNeeds::Output& output, const TargetRule& rule,
                             const Columns& columns, const Description* trained) {
  const Shape& shape = output.shape;
  const Meaning by_loss = kind_by_loss(output, rule, nullptr, output.was_its_input);
  if (rule.kind == TargetRule::Kind::classes || output.activation == Activation::softmax ||
      output.was_its_input || rule.is_distance) {
    return by_loss;
  }
  if (trained && (trained->is_white || !trained->classes.empty())) return classes_in(shape, true);
  if (!is_spatial(shape) || rule.is_overlap) return by_loss;
  // A folder of targets held masks, unless the loss was on quantities and its name was another.
  const bool had_folders =
      trained && columns.leader && columns.inputs[*columns.leader].entry().sizes_vary();
  if (rule.kind == TargetRule::Kind::values) {
    const bool is_usual = output.trained_target.empty() && had_folders && shape.back() == 1 &&
                          output.activation == Activation::sigmoid;
    const bool had_masks = is_usual || lower_case(output.trained_target).starts_with("mask");
    return had_masks ? classes_in(shape, true) : Meaning::image;
  }
  // Binary cross-entropy trains a segmenter and an autoencoder alike, but only the first has a
  // use for skips: with them, the second would copy its input.
  const bool is_unet = output.follows_skips && shape.back() == 1;
  const bool is_open =
      !had_folders && !is_unet && (is_like_input(output, columns) || shape.back() == 3);
  return is_open ? Meaning::unknown : by_loss;
}

/// An image whose targets were never seen is taken to be like the input, where it can be.
void assume_units(Description& image, const DataNeeds::Output& output, const Columns& columns,
                  bool is_checkpoint) {
  if (!columns.leader) return;
  const Column& input = columns.inputs[*columns.leader];
  const int bits = bits_of(input.probes(), input.entry());
  const float scale = columns.needs.target_rescale.value_or(columns.needs.rescale);
  if (bits == 8 && output.activation == Activation::sigmoid) {
    image.bits = 8;
    image.scale = scale == 1 ? 1.0F / 255 : scale;
    return;
  }
  // Such a checkpoint's run did not scale an array of targets.
  const bool was_scaled = scale != 1 && (!is_checkpoint || input.entry().sizes_vary());
  if (!output.was_its_input && !(was_scaled && is_like_input(output, columns))) return;
  image.bits = bits;
  image.scale = scale;
}

/// Whether --rescale is meant for a target too. An array of pictures does not say that it is one,
/// but an output that cannot reach its values does.
bool is_rescaled(const Description& description, const DataNeeds::Output& output,
                 const Column& column, bool is_input) {
  if (output.rule.value().kind == TargetRule::Kind::classes) return false;
  if (is_input || column.entry().content == Content::images) return true;
  const double most = output.rule->kind == TargetRule::Kind::values ? output.reach.high : 1;
  return description.kind == Meaning::image && column.probes().most > 2 * most;
}

Description describe_output(const Columns& columns, const DataNeeds::Output& output,
                            const Column* column, const Description* trained) {
  const bool is_input = column && std::ranges::any_of(columns.inputs, [&](const Column& input) {
                          return input.entry().name == column->entry().name;
                        });
  Description description = column ? as_stored(*column, columns.source) : Description{};
  description.axes = axes_of(output.shape);
  description.kind = output.stated_kind;
  if (description.kind == Meaning::unknown && !output.rule) {
    description.kind = kind_by_layers(output, columns);
  } else if (description.kind == Meaning::unknown) {
    const TargetRule& rule = output.rule.value();
    description.kind = column ? kind_by_loss(output, rule, column, is_input)
                              : kind_without_targets(output, rule, columns, trained);
  }
  if (!column) {
    if (description.kind == Meaning::image) {
      assume_units(description, output, columns, trained != nullptr);
    }
    return description;
  }
  description.classes = column->entry().classes;
  description.labels = column->entry().labels;
  const bool has_own_factor = columns.needs.target_rescale && description.kind == Meaning::image;
  if (has_own_factor || is_rescaled(description, output, *column, is_input)) {
    description.scale = columns.needs.target_rescale.value_or(columns.needs.rescale);
  }
  description.is_white = description.has_classes() && may_be_white(*output.rule, *column) &&
                         column->probes().most == 255;
  return description;
}

/// The model's own knowledge outranks what other data shows.
void take_learnt(Description& description, const Description& trained, bool keeps_kind) {
  const Description found = std::exchange(description, trained);
  description.has_gaps = found.has_gaps;
  if (!found.labels.empty()) description.labels = found.labels;
  if (keeps_kind && description.kind != found.kind) {
    description.kind = found.kind;
    description.bits = 32;  // A mask's scores, say, do not fit in its bytes.
  }
  if (trained.kind != Meaning::unknown) return;
  // A checkpoint without kinds was trained with its padding standardised, and so not masked.
  description.kind = found.kind;
  description.axes = found.axes;
  description.range = found.range;
  description.bits = found.bits;
  description.scale = found.scale;
  if (!trained.is_standardized()) description.padding = found.padding;
}

}  // namespace

bool may_be_white(const TargetRule& rule, const Column& column) {
  return rule.is_binary() || (rule.is_quantity && column.entry().content == Content::masks);
}

Descriptions describe(const Columns& columns, const Descriptions& trained) {
  const DataNeeds& needs = columns.needs;
  Descriptions all;
  for (std::size_t i = 0; i < needs.inputs.size(); ++i) {
    Description& input = all.inputs.emplace_back(describe_input(columns, i));
    const float scale = input.scale;
    if (i < trained.inputs.size()) take_learnt(input, trained.inputs[i], true);
    input.scale = scale;  // --rescale may be given anew.
  }
  for (std::size_t k = 0; k < needs.outputs.size(); ++k) {
    const DataNeeds::Output& output = needs.outputs[k];
    const bool has_column = k < columns.targets.size() && columns.pairing == Pairing::none;
    Description& target = all.targets.emplace_back(
        describe_output(columns, output, has_column ? &columns.targets[k] : nullptr,
                        k < trained.targets.size() ? &trained.targets[k] : nullptr));
    if (k >= trained.targets.size()) continue;
    const float scale = target.scale;
    take_learnt(target, trained.targets[k], output.stated_kind != Meaning::unknown);
    if (has_column) target.scale = scale;
  }
  return all;
}

}  // namespace trainer
