// IoU, Dice and F1: for each class, from how often it is true, predicted, and both, and their mean.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "graph/operations/bincount.h"
#include "graph/operations/elementwise.h"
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
  bool allows_multi_label = false;        ///< Keras's always take a row's largest.
  std::optional<double> label_threshold;  ///< Each channel is then a label of its own.

  /// Formulas for the true and the predicted class.
  std::pair<std::string, std::string> class_formulas(const Comparison& comparison) const {
    if (threshold) return {"trunc(y_true)", fmt::format("{} >= {}", thresholded, *threshold)};
    if (comparison.channels() == 1) {
      if (classes == 2) return {"label", "probability >= 0.5"};
      return {"trunc(y_true)", "trunc(y_pred)"};
    }
    constexpr const char* kTrueLabels = "where(y_true > 0.5, channel, -1)";
    if (label_threshold) {
      return {kTrueLabels, fmt::format("where(score > {}, channel, -1)", *label_threshold)};
    }
    if (allows_multi_label && comparison.reading().is_multi_label) {
      return {kTrueLabels, "where(probability >= 0.5, channel, -1)"};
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

struct FScore {
  enum class Average { macro, micro, weighted };
  Average average;
  double beta;
  std::size_t first_class;  ///< Of a single unit, only class 1 counts.

  double of(double truths, double predictions, double both) const {
    return Metric::ratio((1 + beta * beta) * both, beta * beta * truths + predictions);
  }

  /// As in Keras, a class that occurs nowhere scores 0.
  std::vector<double> operator()(Metric::Sums counts) const {
    const std::size_t classes = counts.size() / 3;
    std::vector<double> scores{0};
    std::array<double, 3> all{};
    for (std::size_t c = first_class; c < classes; ++c) {
      scores.push_back(of(counts[c], counts[classes + c], counts[2 * classes + c]));
      scores[0] += scores.back() * (average == Average::weighted ? counts[c] : 1);
      for (std::size_t part = 0; part < 3; ++part) all[part] += counts[part * classes + c];
    }
    scores[0] = Metric::ratio(scores[0], average == Average::weighted
                                             ? all[0]
                                             : static_cast<double>(classes - first_class));
    if (average == Average::micro) scores[0] = of(all[0], all[1], all[2]);
    return scores;
  }
};

Metric read_f_score(Arguments& arguments, const ModelOutput& output) {
  const bool is_f1 = arguments.is("f1_score");
  const std::int64_t channels = channels_of(output);
  Overlap overlap{.classes = std::max<std::int64_t>(channels, 2), .allows_multi_label = true};
  if (const Config* threshold = arguments.find("threshold")) {
    (channels == 1 ? overlap.threshold : overlap.label_threshold) = threshold->number(0, 1);
  }
  Metric metric{
      .name = is_f1 ? "f1_score" : "fbeta_score",
      .higher_is_better = true,
      .sum_count = 3 * overlap.classes,
      .lower = overlap,
      .finish = FScore{
          static_cast<FScore::Average>(arguments.choice("average", {"macro", "micro", "weighted"})),
          is_f1 ? 1 : arguments.non_negative("beta", 1), channels == 1 ? 1U : 0U}};
  if (channels == 1 || arguments.find("average")) return metric;
  metric.classes.resize(channels);
  std::iota(metric.classes.begin(), metric.classes.end(), 0);
  return metric;
}

/// The sum and the count of the samples' means, and then those of each class from `first` on.
TensorIds lower_dice_by_sample(std::int64_t first, const Comparison& comparison,
                               bool /*is_weighted*/) {
  Graph& graph = comparison.graph();
  const std::int64_t channels = comparison.channels();
  const Shape rows{comparison.local_batch().size, comparison.rows_per_sample(), channels};
  const TensorId counted = comparison.row_weights(false);
  const auto marks = [&](const char* formula) {
    const Value all = comparison.compute(formula, {{"channel", {graph, iota(graph, channels)}}});
    const TensorId by_row = reshape(graph, all.id(), rows);
    return Value(graph, counted ? multiply(graph, by_row, counted) : by_row);
  };
  const bool by_threshold = channels == 1 || comparison.reading().is_multi_label;
  const Value truth = marks("y_true > 0.5");
  const Value guess =
      marks(by_threshold ? "probability >= 0.5" : "argmax(y_pred, keepdims=True) == channel");
  const auto count = [&](const Value& x) { return x.sum(1).columns(first, channels - first); };
  const Value is_present = count(truth) > 0;
  const Value dice = count(truth * guess) * 2 / clip(count(truth) + count(guess), 1);
  const Value classes = is_present.sum(2);
  return {(dice.sum(2) / clip(classes, 1)).sum(0).id(), (classes > 0).sum(0).id(), dice.sum(0).id(),
          is_present.sum(0).id()};
}

/// MONAI's: a class that a sample's mask lacks does not count for that sample.
Metric read_mean_dice(Arguments& arguments, const ModelOutput& output) {
  const std::int64_t channels = channels_of(output);
  const std::int64_t first = arguments.boolean("include_background", true) || channels == 1 ? 0 : 1;
  const std::int64_t classes = channels - first;
  Metric metric{.name = "mean_dice",
                .higher_is_better = true,
                .sum_count = 2 + 2 * classes,
                .lower = std::bind_front(lower_dice_by_sample, first),
                .finish = [classes](Metric::Sums sums) {
                  std::vector scores{Metric::ratio(sums[0], sums[1])};
                  for (std::int64_t c = 2; c < 2 + classes; ++c) {
                    scores.push_back(sums[classes + c] > 0 ? sums[c] / sums[classes + c] : NAN);
                  }
                  return scores;
                }};
  for (std::int64_t c = first; c < channels && classes > 1; ++c) metric.classes.push_back(c);
  return metric;
}

}  // namespace

std::optional<Metric> read_overlap_metric(Arguments& arguments, const ModelOutput& output) {
  if (arguments.is("f1_score") || arguments.is("fbeta_score")) {
    return read_f_score(arguments, output);
  }
  if (arguments.is("mean_dice")) return read_mean_dice(arguments, output);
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
