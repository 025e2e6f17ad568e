#include "data/targets.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace trainer {
namespace {

Shape without_last(const Shape& shape) { return {shape.begin(), shape.end() - 1}; }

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

bool same_but_for_unit_axis(const Shape& a, const Shape& b) {
  const auto extends = [](const Shape& longer, const Shape& shorter) {
    return !longer.empty() && longer.back() == 1 && without_last(longer) == shorter;
  };
  return a == b || extends(a, b) || extends(b, a);
}

bool TargetRule::is_labels(const Shape& sample) const {
  return kind == Kind::classes && same_but_for_unit_axis(sample, without_last(output_shape));
}

bool TargetRule::accepts(const Shape& sample) const {
  return is_labels(sample) || (same_but_for_unit_axis(sample, output_shape) && !ignored_class);
}

std::string TargetRule::expectation() const {
  if (kind != Kind::classes) return "the shape of the model's output, " + to_string(output_shape);
  std::string labels = output_shape.size() == 1
                           ? "one class number a sample"
                           : "class numbers of shape " + to_string(without_last(output_shape));
  return ignored_class ? labels : labels + ", or one-hot rows of shape " + to_string(output_shape);
}

void TargetRule::check(std::span<const float> targets) const {
  if (kind == Kind::values) return;
  const bool labelled = kind == Kind::classes && std::ssize(targets) == rows();
  const auto classes = static_cast<float>(output_shape.back());
  for (const float value : targets) {
    if (labelled) {
      const bool is_class = value >= 0 && value < classes && value == std::floor(value);
      const bool is_ignored = ignored_class && value == static_cast<float>(*ignored_class);
      if (!is_class && !is_ignored) refuse_label(value, output_shape.back());
    } else if (!(value >= 0 && value <= 1)) {
      throw InputError(fmt::format("has the target {}, but a cross-entropy needs 0 to 1.", value),
                       "Store yes and no as 1 and 0. For class numbers, use "
                       "sparse_categorical_crossentropy, with one output unit for each class.");
    }
  }
}

void TargetRule::weigh(std::span<const float> targets, float* weights) const {
  const std::size_t width = targets.size() / rows();
  for (std::int64_t row = 0; row < rows(); ++row) {
    const std::span<const float> values = targets.subspan(row * width, width);
    const auto label =
        width == 1 ? std::lround(values[0]) : std::ranges::max_element(values) - values.begin();
    const auto weight = class_weights.find(static_cast<int>(label));
    weights[row] = weight == class_weights.end() ? 1 : weight->second;
  }
}

}  // namespace trainer
