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

/// What the stored samples tell of themselves.
Description as_stored(const Column& column, const Source& source) {
  const ArrayEntry& entry = column.entry();
  const Probes& probes = column.probes();
  Description description{.has_gaps = probes.has_gaps, .columns = entry.columns};
  description.categories = entry.categories;
  if (entry.columns.empty() && !source.inputs.empty() && !entry.sizes_vary()) {
    description.columns = {entry.name};
  }
  // Photographs are often stored as floats. A smaller range says nothing about its scale.
  constexpr float kDarkest = 16;
  if (probes.all_bytes || (probes.least >= 0 && probes.most > kDarkest && probes.most <= 255)) {
    description.range = {0, 255};
  } else if (probes.least <= probes.most) {
    description.range = {probes.least, probes.most};
  }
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

/// Without a loss, a segmenter looks much like an autoencoder. Only its channels can tell.
Meaning kind_by_layers(const DataNeeds::Output& output, const Columns& columns) {
  if (output.activation == Activation::softmax) return classes_in(output.shape, false);
  const bool is_sigmoid = output.activation == Activation::sigmoid;
  if (!is_spatial(output.shape)) {
    return is_sigmoid ? classes_in(output.shape, true) : Meaning::values;
  }
  const std::int64_t channels = output.shape.back();
  const bool is_like_input =
      columns.leader && columns.inputs[*columns.leader].shape().back() == channels;
  if (is_like_input || channels == 3 || (channels == 1 && !is_sigmoid)) return Meaning::unknown;
  return classes_in(output.shape, is_sigmoid);
}

/// `column` is null where a model predicts.
Meaning kind_by_loss(const DataNeeds::Output& output, const TargetRule& rule, const Column* column,
                     bool is_input) {
  const Shape& shape = output.shape;
  if (rule.kind == TargetRule::Kind::classes) {
    const bool holds_numbers = column && shape.size() > 0 && shape.back() > 1 &&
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
                            const Column* column) {
  const bool is_input = column && std::ranges::any_of(columns.inputs, [&](const Column& input) {
                          return input.entry().name == column->entry().name;
                        });
  Description description = column ? as_stored(*column, columns.source) : Description{};
  description.axes = axes_of(output.shape);
  description.kind = output.stated_kind;
  if (description.kind == Meaning::unknown) {
    description.kind = output.rule ? kind_by_loss(output, *output.rule, column, is_input)
                                   : kind_by_layers(output, columns);
  }
  if (!column) return description;
  description.classes = column->entry().classes;
  if (is_rescaled(description, output, *column, is_input)) {
    description.scale = columns.needs.rescale;
  }
  description.is_white = description.has_classes() && may_be_white(*output.rule, *column) &&
                         column->probes().most == 255;
  return description;
}

/// The model's own knowledge outranks what other data shows.
void take_learnt(Description& description, const Description& trained, bool keeps_kind) {
  const Description found = std::exchange(description, trained);
  description.has_gaps = found.has_gaps;
  if (keeps_kind) description.kind = found.kind;
  if (trained.kind != Meaning::unknown) return;
  // A checkpoint without kinds was trained with its padding standardised, and so not masked.
  description.kind = found.kind;
  description.axes = found.axes;
  description.range = found.range;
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
        describe_output(columns, output, has_column ? &columns.targets[k] : nullptr));
    if (k >= trained.targets.size()) continue;
    const float scale = target.scale;
    take_learnt(target, trained.targets[k], output.stated_kind != Meaning::unknown);
    if (has_column) target.scale = scale;
  }
  return all;
}

}  // namespace trainer
