#include "data/targets.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "data/shapes.h"

namespace trainer {
namespace {

[[noreturn]] void refuse_label(float label, std::int64_t classes) {
  std::string remedy = "Give the last layer one unit for each class, or mend the labels.";
  if (label == static_cast<float>(classes)) {
    remedy = fmt::format(
        "If the labels count from 1, subtract 1. If not, the last layer needs more than {} units.",
        classes);
  } else if (label != std::floor(label)) {
    remedy = "Class labels are whole numbers. To predict a quantity, use mean_squared_error.";
  } else if (label < 0 || label == 255) {
    remedy = fmt::format(
        "If it means 'no label', use loss: {{SparseCategoricalCrossentropy: {{ignore_class: "
        "{}}}}}.",
        label);
  }
  throw InputError(fmt::format("has the label {}, but the model's {} outputs allow 0 to {}.", label,
                               classes, classes - 1),
                   remedy);
}

}  // namespace

std::int64_t class_of(std::span<const float> row) {
  return row.size() == 1 ? std::lround(row[0]) : std::ranges::max_element(row) - row.begin();
}

bool TargetRule::is_labels(const Shape& sample) const {
  return kind == Kind::classes && conform(sample, without_last(output_shape));
}

bool TargetRule::accepts(const Shape& sample) const {
  if (shape) return conform(sample, *shape).has_value();
  return is_labels(sample) || (conform(sample, output_shape) && !ignored_class);
}

std::string TargetRule::expectation() const {
  if (shape) return "the shape " + to_string(*shape);
  const std::string whole =
      to_string(channels_first ? with_channels_first(output_shape) : output_shape);
  if (kind != Kind::classes) return "the shape of the model's output, " + whole;
  std::string labels = output_shape.size() == 1
                           ? "one class number a sample"
                           : "class numbers of shape " + to_string(without_last(output_shape));
  return ignored_class ? labels : labels + ", or one-hot rows of shape " + whole;
}

void TargetRule::check(std::span<const float> targets) const {
  if (kind == Kind::values) return;
  const bool labelled = kind == Kind::classes && std::ssize(targets) == rows();
  const auto classes = static_cast<float>(output_shape.back());
  for (const float value : targets) {
    if (std::isnan(value)) continue;  // A gap.
    if (labelled) {
      const bool is_class = value >= 0 && value < classes && value == std::floor(value);
      const bool is_ignored = ignored_class && value == static_cast<float>(*ignored_class);
      if (!is_class && !is_ignored) refuse_label(value, output_shape.back());
    } else if (!(value >= 0 && value <= 1)) {
      throw InputError(
          fmt::format("has the target {}, but a cross-entropy needs 0 to 1.", value),
          std::string("Store yes and no as 1 and 0. For class numbers, use "
                      "sparse_categorical_crossentropy, with one output unit for each class.") +
              (is_spatial(output_shape) ? "\nFor pictures, pass --rescale 1/255, or "
                                          "--rescale-targets 1/255 if the model scales its input."
                                        : ""));
    }
  }
}

bool TargetRule::is_binary() const {
  if (!is_spatial(output_shape) || ignored_class == 255) return false;
  return kind == Kind::classes ? output_shape.back() == 2 : !is_quantity;
}

std::map<int, float> TargetRule::weights_for(const Names& classes) const {
  std::map<int, float> by_number;
  for (const auto& [key, weight] : named_class_weights) {
    const auto match = std::ranges::find(classes, key);
    if (match == classes.end()) return class_weights;
    by_number[static_cast<int>(match - classes.begin())] = weight;
  }
  return by_number.empty() ? class_weights : by_number;
}

void TargetRule::require_known_names(const Names& classes) const {
  if (class_weights.size() >= named_class_weights.size()) {
    if (weights_for(classes) == class_weights) return;
    throw InputError(
        "the keys of --class-weight are both names and numbers of classes, and the two disagree.",
        fmt::format("Give it a list, with a weight for each of these in turn: {}.", join(classes)));
  }
  for (const auto& [key, weight] : named_class_weights) {
    if (std::ranges::count(classes, key) > 0) continue;
    throw InputError(fmt::format("--class-weight names the class {}, which the data does not have.",
                                 in_quotes(key)),
                     classes.empty()
                         ? fmt::format("Its classes have no names. Use the numbers 0 to {}.",
                                       std::max<std::int64_t>(output_shape.back(), 2) - 1)
                         : suggest(key, classes));
  }
}

void TargetRule::weigh(std::span<const float> targets, float* weights) const {
  const std::size_t width = targets.size() / rows();
  for (std::int64_t row = 0; row < rows(); ++row) {
    const std::int64_t label = class_of(targets.subspan(row * width, width));
    const auto weight = class_weights.find(static_cast<int>(label));
    if (weight != class_weights.end()) weights[row] *= weight->second;
  }
}

}  // namespace trainer
