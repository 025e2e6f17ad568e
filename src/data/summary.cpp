#include "data/summary.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "data/shapes.h"

namespace trainer {
namespace {

std::string some_of(Names names) {
  constexpr std::size_t kMostShown = 10;
  const std::size_t total = names.size();
  if (total <= kMostShown) return join(names);
  names.resize(kMostShown);
  return fmt::format("{} and {} more", join(names), with_commas(total - kMostShown));
}

std::string class_name(const ArrayDataset& data, std::size_t k, std::size_t number) {
  const Names& classes = data.descriptions().targets[k].classes;
  return number < classes.size() ? in_quotes(classes[number]) : std::to_string(number);
}

std::string describe_values(const Column& column) {
  const Probes& probes = column.probes();
  std::string text = fmt::format("values seen from {:g} to {:g}", probes.least, probes.most);
  Names columns = column.entry().columns;
  std::ranges::transform(columns, columns.begin(), in_quotes);
  return columns.size() < 2 ? text : fmt::format("the columns {}; {}", some_of(columns), text);
}

std::string meaning_of(const Description& description) {
  static constexpr std::array kWords{"",
                                     "values",
                                     "image",
                                     "token ids",
                                     "padded sequence",
                                     "class",
                                     "labels",
                                     "mask",
                                     "overlapping masks",
                                     "points",
                                     "points, as fractions,"};
  const bool is_volume =
      description.kind == Description::Kind::image && description.axes.size() == 4;
  return is_volume ? "volume" : kWords.at(static_cast<std::size_t>(description.kind));
}

/// What is done to the values, as the end of a line.
std::string treatment_of(const Description& description) {
  std::string text;
  if (!description.labels.empty()) text += "; labels " + description.labels.to_flag_value();
  if (description.is_white) text += "; 255 counts as 1";
  if (description.scale != 1) text += fmt::format("; times {:.4g}", description.scale);
  if (description.is_standardized()) text += "; standardised";
  if (description.padding) text += fmt::format("; steps of {:g} are padding", *description.padding);
  if (description.has_gaps) text += "; values may be missing";
  return text;
}

std::string describe_input(const ArrayDataset& data, std::size_t i) {
  const Column& column = data.columns().inputs[i];
  const Geometry& geometry = data.geometry();
  const Description& description = data.descriptions().inputs[i];
  std::string text = meaning_of(description) + " " + to_string(geometry.inputs[i]);
  const auto cuts = [](const Transform& one) {
    const bool keeps_all =
        one.kind == Transform::Kind::center_resized_crop && one.factors[0].value().low == 1;
    return one.is_crop() && !keeps_all;
  };
  if (is_spatial(column.shape()) && std::ranges::any_of(geometry.transforms, cuts)) {
    const bool is_random =
        data.is_training() && std::ranges::any_of(geometry.transforms, [](const Transform& one) {
          return one.kind == Transform::Kind::random_crop || one.resizes();
        });
    text += geometry.is_tiled ? " in tiles"
            : is_random       ? " cropped at random"
                              : " cropped centrally";
    text += column.probes().shapes_differ ? " from several sizes"
                                          : " from " + to_string(column.shape());
  } else if (column.entry().sizes_vary()) {
    const bool differ =
        column.probes().shapes_differ || column.probes().usual_shape != column.shape();
    text += differ ? ", resized" : ", to which any other size is resized";
  }
  const ScanSettings& scans = data.columns().needs.scans;
  if (scans.changes_scans() && is_spatial(column.shape())) text += "; " + scans.in_words();
  return text + "; " + describe_values(column) + treatment_of(description);
}

std::string describe_target(const ArrayDataset& data, std::size_t k,
                            const std::vector<double>& counts) {
  const Column& column = data.columns().targets[k];
  const Geometry::Target& target = data.geometry().targets[k];
  if (const Pairing pairing = data.columns().pairing; pairing != Pairing::none) {
    return fmt::format("balanced pairs are drawn, with the target 1 for {}",
                       pairing == Pairing::same_is_one ? "the same class" : "different classes");
  }
  if (!counts.empty()) {
    Names classes;
    for (std::size_t c = 0; c < counts.size(); ++c) {
      classes.push_back(
          fmt::format("{} ({})", class_name(data, k, c), with_commas(std::llround(counts[c]))));
    }
    return fmt::format("{} classes: {}", counts.size(), some_of(classes));
  }
  const Description& description = data.descriptions().targets[k];
  std::string text = meaning_of(description);
  if (!target.shape.empty()) text += " " + to_string(target.shape);
  text += "; " + describe_values(column);
  if (target.follows_input && !data.geometry().is_tiled &&
      target.covered != without_last(data.geometry().inputs[data.columns().leader.value()])) {
    text += "; the centre is kept, as the output is smaller than the input";
  }
  return text + treatment_of(description);
}

Names classes_where(const ArrayDataset& data, std::size_t k, std::size_t count,
                    const std::function<bool(std::size_t)>& is_meant) {
  Names names;
  for (std::size_t c = 0; c < count; ++c) {
    if (is_meant(c)) names.push_back(class_name(data, k, c));
  }
  return names;
}

}  // namespace

Names summarize(const ArrayDataset& data, const ClassCounts& counts, bool is_split_off) {
  const Columns& columns = data.columns();
  Names arrays;
  for (const Column* column : columns.all()) arrays.push_back(in_quotes(column->entry().name));
  Names lines{fmt::format("{} from {} ({})", counted(data.size(), "sample"), data.path().string(),
                          join(arrays))};
  const auto add = [&](const Column& column, const std::string& text) {
    lines.push_back(fmt::format("  {}: {}", in_quotes(column.entry().name), text));
  };
  for (std::size_t i = 0; i < (columns.pairing == Pairing::none ? columns.inputs.size() : 1); ++i) {
    if (!is_split_off || columns.needs.augmentation.crops()) {
      add(columns.inputs[i], describe_input(data, i));
    }
  }
  for (std::size_t k = 0; k < columns.targets.size(); ++k) {
    if (!is_split_off || !counts[k].empty()) {
      add(columns.targets[k], describe_target(data, k, counts[k]));
    }
  }
  if (is_split_off) return lines;
  for (const std::string& remark : columns.source.remarks) lines.push_back("  " + remark);
  return lines;
}

Names doubts_about_training(const ArrayDataset& data, const ClassCounts& counts) {
  const Columns& columns = data.columns();
  Names doubts;
  for (std::size_t i = 0; i < (columns.pairing == Pairing::none ? columns.inputs.size() : 1); ++i) {
    const DataNeeds::Input& input = columns.needs.inputs[i];
    const Column& column = columns.inputs[i];
    const Probes& probes = column.probes();
    const std::string name = in_quotes(column.entry().name);
    const bool is_scaled = columns.needs.rescale != 1 || input.is_scaled || input.index_limit > 0 ||
                           data.descriptions().inputs[i].is_standardized();
    if (is_scaled || probes.least < 0 || probes.most < 100) continue;
    if (probes.most <= 255 && (probes.all_bytes || is_spatial(column.shape()))) {
      doubts.push_back(name +
                       " holds values from 0 to 255, and nothing scales them. Most models need "
                       "--rescale 1/255.");
    } else if (column.entry().sizes_vary()) {
      doubts.push_back(
          fmt::format("{} holds values up to {:g}, and nothing scales them. Most models need "
                      "--rescale or --standardize.",
                      name, probes.most));
    }
  }
  for (std::size_t k = 0; k < counts.size(); ++k) {
    const Names absent =
        classes_where(data, k, counts[k].size(), [&](std::size_t c) { return counts[k][c] == 0; });
    if (!absent.empty()) {
      doubts.push_back(
          fmt::format("the training data has no sample of class {}.", some_of(absent)));
    }
  }
  return doubts;
}

Names doubts_about_validation(const ArrayDataset& training, const ClassCounts& training_counts,
                              const ClassCounts& validation_counts) {
  Names doubts;
  for (std::size_t k = 0; k < training_counts.size(); ++k) {
    const std::size_t count = std::min(training_counts[k].size(), validation_counts[k].size());
    const Names absent = classes_where(training, k, count, [&](std::size_t c) {
      return training_counts[k][c] > 0 && validation_counts[k][c] == 0;
    });
    if (!absent.empty()) {
      doubts.push_back(
          fmt::format("the validation data has no sample of class {}.", some_of(absent)));
    }
  }
  return doubts;
}

}  // namespace trainer
