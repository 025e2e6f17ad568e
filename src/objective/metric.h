#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/arguments.h"
#include "model/model.h"
#include "objective/comparison.h"

namespace trainer {

/// Sums that add up over ranks and steps, and the scores that follow from them at the end.
struct Metric {
  using Sums = std::span<const double>;

  std::string name;
  std::optional<bool> higher_is_better;
  /// Those that have a score of their own, after the first score.
  std::vector<std::int64_t> classes;
  std::int64_t sum_count = 2;
  /// Tensors with `sum_count` elements in all.
  std::function<TensorIds(const Comparison&, bool with_sample_weights)> lower;
  std::function<std::vector<double>(Sums)> finish = [](Sums sums) {
    return std::vector{ratio(sums[0], sums[1])};
  };
  bool is_weighted = false;
  bool sums_batches = false;          ///< Its value grows with the batch size.
  std::optional<Shape> target_shape;  ///< As in TargetNeeds.

  static Metric parse(const Config& config, const ModelOutput& output);

  /// Zero where nothing was counted, as in Keras.
  static double ratio(double part, double whole) { return whole == 0 ? 0 : part / whole; }
};

// Each gives nothing where the name is not one of its own.

/// Precision, recall, the four confusion counts and AUC.
std::optional<Metric> read_threshold_metric(Arguments& arguments, const ModelOutput& output);
/// IoU and Dice in their variants, and F1.
std::optional<Metric> read_overlap_metric(Arguments& arguments, const ModelOutput& output);

/// Its sums are the number of true and of predicted elements that are not background.
Metric foreground_counts();

}  // namespace trainer
