// IoU and Dice: for each class, from how often it is true, predicted, and both, and their mean.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "graph/operations/bincount.h"
#include "graph/operations/shape.h"
#include "objective/loss_term.h"
#include "objective/metric.h"

namespace trainer {
namespace {

constexpr std::int64_t kMaxClasses = 1 << 16;

struct Overlap {
  std::int64_t classes = 2;
  std::optional<int> ignored_class;
  std::optional<double> threshold;  ///< Each element is then a prediction of class 0 or 1.
  const char* thresholded = "score";
  bool allows_multi_label = false;  ///< Keras's always take a row's largest.

  /// Formulas for the true and the predicted class.
  std::pair<std::string, std::string> class_formulas(const Comparison& comparison) const {
    if (threshold) return {"trunc(y_true)", fmt::format("{} >= {}", thresholded, *threshold)};
    if (comparison.channels() == 1) {
      if (classes == 2) return {"label", "probability >= 0.5"};
      return {"trunc(y_true)", "trunc(y_pred)"};
    }
    if (allows_multi_label && comparison.reading().is_multi_label) {
      return {"where(y_true > 0.5, channel, -1)", "where(probability >= 0.5, channel, -1)"};
    }
    return {"label", "argmax(y_pred, keepdims=True)"};
  }

  TensorIds operator()(const Comparison& comparison, bool is_weighted) const {
    Graph& graph = comparison.graph();
    const auto [true_class, predicted_class] = class_formulas(comparison);
    const std::int64_t channels = comparison.channels();
    Bindings variables{{"channel", {graph, iota(graph, channels)}}};
    variables["t"] = comparison.compute(true_class, variables);
    variables["p"] = comparison.compute(predicted_class, variables);
    if (ignored_class) {
      variables["ignored"] = comparison.compute(fmt::format("t == {}", *ignored_class), variables);
      variables["t"] = comparison.compute("where(ignored, -1, t)", variables);
      variables["p"] = comparison.compute("where(ignored, -1, p)", variables);
    }
    const TensorId weights = comparison.row_weights(is_weighted);
    TensorIds counts;
    for (const char* formula : {"t", "p", "where(t == p, t, -1)"}) {
      counts.push_back(
          bincount(graph, comparison.compute(formula, variables).id(), weights, classes));
    }
    return counts;
  }
};

/// A class that is neither true nor predicted anywhere has no score, and no part in the mean.
std::vector<double> scores_of(bool is_dice, const std::vector<std::int64_t>& wanted,
                              Metric::Sums counts) {
  const std::size_t classes = counts.size() / 3;
  std::vector<double> scores{0};
  double present = 0;
  for (const std::int64_t c : wanted) {
    const double sizes = counts[c] + counts[classes + c];
    const double both = counts[2 * classes + c];
    scores.push_back(is_dice ? 2 * both / sizes : both / (sizes - both));
    if (sizes == 0) {
      scores.back() = NAN;
    } else {
      scores[0] += scores.back();
      ++present;
    }
  }
  scores[0] = Metric::ratio(scores[0], present);
  return scores;
}

Overlap read_overlap(Arguments& arguments, const ModelOutput& output) {
  if (arguments.is("BinaryIoU")) {
    return {.threshold = arguments.number("threshold", 0.5),
            .thresholded = arguments.find("threshold") ? "score" : "probability"};
  }
  const std::int64_t channels = channels_of(output);
  Overlap overlap{std::max<std::int64_t>(channels, 2), read_ignored_class(arguments)};
  if (const Config* given = arguments.find("num_classes")) {
    overlap.classes = given->integer(channels > 1 ? channels : 2, kMaxClasses);
  } else {
    overlap.allows_multi_label = true;
  }
  require_last_axis(arguments, output);
  // The shapes tell what these would.
  arguments.boolean("sparse_y_true", true);
  arguments.boolean("sparse_y_pred", true);
  return overlap;
}

}  // namespace

std::optional<Metric> read_overlap_metric(Arguments& arguments, const ModelOutput& output) {
  constexpr std::array kNames{"io_u",        "mean_io_u", "one_hot_io_u", "one_hot_mean_io_u",
                              "binary_io_u", "dice"};
  const auto* name =
      std::ranges::find_if(kNames, [&](const char* one) { return arguments.is(one); });
  const bool is_dice = arguments.is("dice");
  // With a reduction, it is Keras's loss of that name.
  if (name == kNames.end() || (is_dice && arguments.find("reduction"))) return std::nullopt;

  const Overlap overlap = read_overlap(arguments, output);
  std::vector<std::int64_t> wanted(overlap.classes);
  std::iota(wanted.begin(), wanted.end(), 0);
  if (is_dice && channels_of(output) == 1) wanted.erase(wanted.begin());
  if (const Config* given = arguments.find("target_class_ids")) {
    wanted.clear();
    for (const Config& one : given->elements()) {
      wanted.push_back(one.integer(0, overlap.classes - 1));
      if (std::ranges::count(wanted, wanted.back()) > 1) given->refuse("a list without repeats");
    }
    if (wanted.empty()) given->refuse("at least one class");
  }
  Metric metric{.name = *name,
                .higher_is_better = true,
                .sum_count = 3 * overlap.classes,
                .lower = overlap,
                .finish = std::bind_front(scores_of, is_dice, wanted)};
  if (wanted.size() > 1) metric.classes = wanted;
  return metric;
}

}  // namespace trainer
