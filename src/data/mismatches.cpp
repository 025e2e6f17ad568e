#include "data/mismatches.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "data/describe.h"
#include "data/shapes.h"

namespace trainer {
namespace {

std::string array_in(const Columns& columns, const Column& column) {
  return fmt::format("{} in {}", in_quotes(column.entry().name), columns.source.path.string());
}

std::string_view name_of(Description::Kind kind) {
  return Description::kind_names()[static_cast<std::size_t>(kind)];
}

/// The flag that gives one output another kind, and leaves the rest as they are.
std::string kind_flag(const ArrayDataset& data, std::size_t k, Description::Kind kind) {
  Names kinds;
  for (const Description& output : data.descriptions().targets) {
    kinds.emplace_back(name_of(kinds.size() == k ? kind : output.kind));
  }
  return "--output-kind " + join(kinds, ",");
}

void require_possible_kind(const DataNeeds::Output& output) {
  using enum Description::Kind;
  const Description stated{.kind = output.stated_kind};
  if (stated.kind == unknown || stated.kind == values) return;
  const bool needs_space =
      stated.kind == image || stated.kind == mask || stated.kind == overlapping_masks;
  const bool has_pairs = element_count(output.shape) % 2 == 0;
  if (needs_space == is_spatial(output.shape) && (!stated.is_points() || has_pairs)) return;
  throw InputError(
      fmt::format("--output-kind says {}, but the output {} has the shape {}.",
                  name_of(stated.kind), in_quotes(output.name), to_string(output.shape)),
      "Images and masks have a height, a width and channels, and points are pairs of x and y.");
}

/// All that the leading input goes through.
Transforms transforms_of(const ArrayDataset& data) {
  Transforms all = data.geometry().transforms;
  if (const std::optional<std::size_t>& leader = data.columns().leader) {
    std::ranges::copy(data.columns().needs.inputs[*leader].layers, std::back_inserter(all));
  }
  return all;
}

void require_movable_points(const ArrayDataset& data, std::size_t k) {
  const Transforms transforms = transforms_of(data);
  const Shape& shape = data.geometry().targets[k].rule.output_shape;
  const std::string subject = array_in(data.columns(), data.columns().targets[k]);
  const bool is_volume = data.geometry().inputs[data.columns().leader.value()].size() == 4;
  if (is_volume || !std::ranges::all_of(transforms, &Shape::empty, &Transform::size)) {
    throw InputError(fmt::format("{} holds points, which cannot follow {}.", subject,
                                 is_volume ? "a volume" : "a crop"),
                     is_volume ? "Keep only RandomBrightness and RandomContrast."
                               : "Use RandomZoom and RandomTranslation in place of the crop.");
  }
  if (element_count(shape) > 2 &&
      std::ranges::count(transforms, Transform::Kind::flip, &Transform::kind) > 0) {
    throw InputError(
        fmt::format("{} holds several points, and a flip would turn a left one into a right one.",
                    subject),
        "Remove RandomFlip.");
  }
}

/// Coordinates look like any other quantities.
void require_settled_positions(const ArrayDataset& data, std::size_t k) {
  using enum Description::Kind;
  const auto moves_at_random = [](const Transform& transform) {
    return transform.moves_pixels() && transform.kind != Transform::Kind::center_crop;
  };
  if (!data.is_training() || std::ranges::none_of(transforms_of(data), moves_at_random)) return;
  const Description& description = data.descriptions().targets[k];
  if (description.is_points()) return require_movable_points(data, k);
  const std::int64_t count = element_count(data.geometry().targets[k].rule.output_shape);
  if (description.kind != values || count < 2) return;
  if (data.columns().needs.outputs[k].stated_kind != unknown) return;
  // Positions count from a corner, or from -1 to 1, and -1 also marks one that is hidden.
  const Probes& probes = data.columns().targets[k].probes();
  if (probes.least < std::min(-1.0F, -probes.most / 4)) return;
  std::string remedy = fmt::format("If they are no positions, pass {}", kind_flag(data, k, values));
  remedy += count % 2 != 0 ? "\nIf they are, keep only RandomBrightness and RandomContrast."
                           : fmt::format(
                                 "\nFor pairs of x and y in pixels, pass {}\nFor fractions of the "
                                 "width and the height, pass {}",
                                 kind_flag(data, k, points), kind_flag(data, k, relative_points));
  throw InputError(
      fmt::format("augmentation moves the images, and the {} numbers of {} may be positions in "
                  "them, which would have to move too.",
                  count, array_in(data.columns(), data.columns().targets[k])),
      remedy);
}

void require_scaled_once(const ArrayDataset& data, std::size_t i) {
  const DataNeeds::Input& input = data.columns().needs.inputs[i];
  const Column& column = data.columns().inputs[i];
  const Description& description = data.descriptions().inputs[i];
  const Probes& probes = column.probes();
  if (input.takes_raw_pixels) require_raw_values(input.name, probes, description);
  if (description.kind == Description::Kind::image &&
      (input.takes_raw_pixels || description.scale != 1) &&
      data.columns().needs.scans.intensity.standardized != IntensityRule::Standardized::none) {
    throw InputError(fmt::format("'standardize-each' scales {}, and {} would scale it again.",
                                 array_in(data.columns(), column),
                                 input.takes_raw_pixels ? "the model's first layers" : "'rescale'"),
                     "Keep one of the two.");
  }
  const double most = probes.all_bytes ? 255 : probes.most;
  const double scale = std::abs(description.scale);
  const bool is_unit = probes.least >= 0 && most > 0 && most <= 1;
  if (description.kind != Description::Kind::image || description.is_standardized() || !is_unit ||
      scale * 255 > 1.01) {
    return;
  }
  throw InputError(
      fmt::format("{} holds values from 0 to 1 already, and 'rescale' would leave at most {:.2g}.",
                  array_in(data.columns(), column), most * scale),
      "Remove 'rescale', or pass --rescale 1.");
}

int white_of(const Description& picture) { return picture.bits == 16 ? 65535 : 255; }

/// 1, 255, 4095 or 65535, or else 0 where the values do not tell.
int evident_white(const Description& picture) {
  if (!picture.range || picture.range->low < 0) return 0;
  const float most = picture.range->high;
  if (most > 0.25 && most <= 1) return 1;
  if (picture.range->low == 0 && most == 255) return 255;
  if (picture.bits != 16 || most <= 2048) return 0;
  return most < 4096 ? 4095 : 65535;
}

/// An output without bounds reaches pictures on either scale, so nothing tells which is meant.
void require_settled_target_scale(const ArrayDataset& data, std::size_t k) {
  const Columns& columns = data.columns();
  const Description& target = data.descriptions().targets[k];
  if (!columns.leader || target.kind != Description::Kind::image || target.is_standardized() ||
      columns.needs.target_rescale || std::isfinite(columns.needs.outputs[k].reach.high)) {
    return;
  }
  const Column& input = columns.inputs[columns.leader.value()];
  const Description& scaled = data.descriptions().inputs[columns.leader.value()];
  const float most = columns.targets[k].probes().most;
  const bool is_alike = target.bits <= 16 && target.bits == scaled.bits &&
                        input.shape().back() == columns.targets[k].shape().back() &&
                        most > input.probes().most / 2;
  if (!is_alike || target.scale != 1 || scaled.scale * 16 > 1 || most <= 16) return;
  throw InputError(
      fmt::format("{} holds values up to {:g}, like the inputs, but 'rescale' scales only those.",
                  array_in(columns, columns.targets[k]), most),
      fmt::format("If they are pictures too, pass --rescale-targets {:.7g}\nTo learn them as they "
                  "are stored, pass --rescale-targets 1",
                  scaled.scale));
}

void require_reachable_targets(const ArrayDataset& data, std::size_t k) {
  const Description& description = data.descriptions().targets[k];
  const DataNeeds::Output& output = data.columns().needs.outputs[k];
  const Column& column = data.columns().targets[k];
  if (description.has_classes() || !output.rule || !output.rule->is_quantity) return;
  const double least = column.probes().least * description.scale;
  const double most = column.probes().most * description.scale;
  // Noise may well take a few targets a little way out.
  const Interval& reach = output.reach;
  const double margin = (std::isfinite(reach.high) ? reach.high - reach.low : most - least) / 4;
  if (!(least < reach.low - margin) && !(most > reach.high + margin)) return;
  const bool is_picture = description.kind == Description::Kind::image && least >= 0 &&
                          description.scale == 1 && description.bits <= 16 && most > 16;
  const std::string remedy_for_pictures =
      std::ranges::any_of(data.columns().needs.inputs, &DataNeeds::Input::takes_raw_pixels)
          ? fmt::format("Pass --rescale-targets 1/{}, as the model scales only its input.",
                        white_of(description))
          : fmt::format("Pass --rescale 1/{}, which scales these pictures too.",
                        white_of(description));
  throw InputError(
      fmt::format("{} holds targets from {:g} to {:g}, but the model's last activation gives {}.",
                  array_in(data.columns(), column), least, most,
                  std::isfinite(reach.high) ? fmt::format("only {} to {}", reach.low, reach.high)
                                            : "nothing below 0"),
      is_picture ? remedy_for_pictures
                 : "Remove that activation, or store the targets within its range.");
}

}  // namespace

void require_raw_values(const std::string& input, const Probes& probes,
                        const Description& scaling) {
  const double most = probes.all_bytes ? 255 : std::max(probes.most, -probes.least);
  const double scale = std::abs(scaling.scale);
  // 16-bit pictures may well be brought to 0 to 255 for the model.
  constexpr double kLeastRaw = 16;
  const bool standardizes = scaling.is_standardized();
  if (!standardizes && (scale >= 1 || most * scale >= kLeastRaw)) return;
  throw InputError(
      fmt::format("the model's first layers scale its input {} themselves, but '{}' has scaled it "
                  "already.",
                  in_quotes(input), standardizes ? "standardize" : "rescale"),
      standardizes
          ? "Remove 'standardize', or take that scaling out of the model."
          : "Remove 'rescale' or pass --rescale 1, or take that scaling out of the model.");
}

void require_fitting_settings(const ArrayDataset& data) {
  for (const DataNeeds::Output& output : data.columns().needs.outputs) {
    require_possible_kind(output);
  }
  for (std::size_t k = 0; k < data.columns().targets.size(); ++k) {
    if (data.is_training()) {
      data.columns().needs.targets[k].require_known_names(data.descriptions().targets[k].classes);
    }
    if (data.columns().pairing == Pairing::none) require_settled_positions(data, k);
  }
}

void require_fitting_scales(const ArrayDataset& data) {
  for (std::size_t i = 0; i < data.columns().inputs.size(); ++i) require_scaled_once(data, i);
  if (!data.is_training() || data.columns().pairing != Pairing::none) return;
  for (std::size_t k = 0; k < data.columns().targets.size(); ++k) {
    require_reachable_targets(data, k);
    require_settled_target_scale(data, k);
  }
}

void require_trained_scale(const Columns& columns, const Descriptions& trained) {
  const Descriptions found = describe(columns);
  for (std::size_t i = 0; i < std::min(found.inputs.size(), trained.inputs.size()); ++i) {
    const Description& now = found.inputs[i];
    const Description& then = trained.inputs[i];
    if (then.kind != Description::Kind::image || now.scale != then.scale) continue;
    const int white = evident_white(now), trained_white = evident_white(then);
    if (white == 0 || trained_white == 0 || white == trained_white) continue;
    // In 16 bits, some pictures may simply be darker than others.
    if (std::min(white, trained_white) > 255) continue;
    if (trained_white > 255 && white == 255 && !columns.inputs[i].probes().all_bytes) continue;
    throw InputError(
        fmt::format("{} holds values from 0 to {}, but the training data's were from 0 to {}.",
                    array_in(columns, columns.inputs[i]), white, trained_white),
        fmt::format("Store them as the training data was. With a trained model, you can instead "
                    "pass --rescale {:.7g}",
                    static_cast<double>(then.scale) * trained_white / white));
  }
}

}  // namespace trainer
