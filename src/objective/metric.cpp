// The metrics that are a mean over the rows, and the reading of any metric.

#include "objective/metric.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "objective/loss_term.h"

namespace trainer {
namespace {

TensorIds mean_of(const std::string& formula, const Comparison& comparison, bool is_weighted) {
  const TensorId weights = comparison.row_weights(is_weighted);
  return {comparison.sum_over_rows(comparison.compute(formula), weights),
          comparison.count(weights)};
}

/// Higher is better for all of them.
Metric mean_metric(const std::string& name, const std::string& formula) {
  return {.name = name, .higher_is_better = true, .lower = std::bind_front(mean_of, formula)};
}

/// By a threshold for one unit, and otherwise by the largest.
TensorIds lower_accuracy(const Comparison& comparison, bool is_weighted) {
  const Reading& reading = comparison.reading();
  if (is_weighted || comparison.has_mask() || reading.margin) {
    return mean_of(comparison.channels() == 1 ? "(probability > 0.5) == label"
                                              : "argmax(score, keepdims=True) == label",
                   comparison, is_weighted);
  }
  // A softmax keeps the order, so a training step need not compute it for this.
  const TensorId scores = comparison.channels() > 1 ? comparison.logits(false, true)
                                                    : comparison.variable("y_pred").id();
  const auto [sum, count] =
      sum_accuracy(comparison.graph(), scores, comparison.targets(), reading.is_logits ? 0 : 0.5F);
  return {sum, count};
}

std::optional<Metric> read_accuracy(Arguments& arguments, bool has_arguments) {
  if (has_arguments && arguments.name() == "Accuracy") {
    return mean_metric("accuracy", "y_true == y_pred");
  }
  for (const char* name :
       {"accuracy", "acc", "sparse_categorical_accuracy", "categorical_accuracy"}) {
    if (arguments.is(name)) {
      return Metric{.name = name, .higher_is_better = true, .lower = lower_accuracy};
    }
  }
  if (arguments.is("binary_accuracy")) {
    const Config* threshold = arguments.find("threshold");
    return mean_metric("binary_accuracy",
                       threshold ? fmt::format("(score > {}) == y_true", threshold->number())
                                 : "(probability > 0.5) == y_true");
  }
  for (const char* name : {"top_k_categorical_accuracy", "sparse_top_k_categorical_accuracy"}) {
    if (!arguments.is(name)) continue;
    arguments.choice("from_sorted_ids", {"false", "False"});
    // Of equal scores at the k-th place, all are within it, as in TensorFlow.
    return mean_metric(
        name, fmt::format("right = max(where(y_true == max(y_true, axis=-1, keepdims=True), score,"
                          "-3e38), axis=-1, keepdims=True); sum(score > right, axis=-1) < {}",
                          arguments.integer("k", 5, 1)));
  }
  return std::nullopt;
}

/// A total that is not finite would end the training. So such a sum is left out, and counted in a
/// third one, which makes the score NaN.
TensorIds lower_loss(LossTerm term, const Comparison& comparison, bool is_weighted) {
  // Without weights these two divisors are the same, and the fused kernels count the rows.
  if (term.divisor != LossTerm::Divisor::nothing) {
    term.divisor = is_weighted ? LossTerm::Divisor::weights : LossTerm::Divisor::rows;
  }
  const auto [sum, count] = term.lower(comparison, is_weighted);
  Bindings variables{{"total", {comparison.graph(), sum}}};
  variables["is_broken"] = comparison.compute("total * 0 != 0", variables);
  return {comparison.compute("where(is_broken, 0, total)", variables).id(), count,
          variables["is_broken"].id()};
}

Metric loss_as_metric(const LossTerm& term, double (*of_mean)(double)) {
  return {.name = term.name,
          .higher_is_better = false,
          .sum_count = 3,
          .lower = std::bind_front(lower_loss, term),
          .finish =
              [=](Metric::Sums sums) {
                return std::vector<double>{sums[2] > 0 ? NAN
                                                       : of_mean(Metric::ratio(sums[0], sums[1]))};
              },
          .sums_batches = term.divisor == LossTerm::Divisor::nothing,
          .target_shape = term.needs.shape};
}

std::optional<Metric> read_error_metric(Arguments& arguments, const ModelOutput& output) {
  if (arguments.is("root_mean_squared_error") || arguments.is("rmse")) {
    return loss_as_metric({"root_mean_squared_error", LossKind::mean_squared_error},
                          [](double mean) { return std::sqrt(mean); });
  }
  const std::optional<LossTerm> term = LossTerm::read(arguments, output);
  if (!term) return std::nullopt;
  if (term->needs.ignored_class) {
    throw InputError(
        fmt::format("{}: this metric cannot have an ignore_class of its own.", term->place),
        "Give it to the loss. The metrics then leave that class out too.");
  }
  if (arguments.is("cosine_similarity")) {
    // Keras's loss is the negative of its metric.
    Metric metric = loss_as_metric(*term, [](double mean) { return -mean; });
    metric.higher_is_better = true;
    return metric;
  }
  Metric metric = loss_as_metric(*term, [](double mean) { return mean; });
  if (arguments.is("Expression")) {
    metric.name = "expression";
    metric.higher_is_better.reset();
    if (const Config* direction = arguments.find("direction")) {
      metric.higher_is_better = direction->choice({"down", "up"}) == 1;
    }
  }
  return metric;
}

Names known_names() {
  Names names{"accuracy",
              "binary_accuracy",
              "top_k_categorical_accuracy",
              "Precision",
              "Recall",
              "AUC",
              "IoU",
              "MeanIoU",
              "BinaryIoU",
              "Dice",
              "MeanDice",
              "F1Score",
              "mae",
              "rmse"};
  std::ranges::copy(LossTerm::known_names(), std::back_inserter(names));
  return names;
}

}  // namespace

Metric Metric::parse(const Config& config, const ModelOutput& output) {
  Arguments arguments(config, "metric");
  std::optional<Metric> metric = read_accuracy(arguments, config.is_map());
  if (!metric) metric = read_threshold_metric(arguments, output);
  if (!metric) metric = read_overlap_metric(arguments, output);
  if (!metric) metric = read_error_metric(arguments, output);
  if (!metric) arguments.refuse_name(known_names());

  if (config.is_scalar()) metric->name = config.text;
  if (const Config* given = arguments.find("name")) metric->name = given->string();
  metric->is_weighted = arguments.boolean("weighted", false);
  arguments.find("dtype");  // Sums are at least as exact as any that Keras could be asked for.
  arguments.finish();
  return *metric;
}

Metric foreground_counts() {
  return {.lower = [](const Comparison& comparison, bool /*with_sample_weights*/) {
    const bool by_threshold = comparison.channels() == 1 || comparison.reading().is_multi_label;
    const TensorId weights = comparison.row_weights(false);
    const auto sum_of = [&](const char* formula) {
      return comparison.sum_over_rows(comparison.compute(formula), weights);
    };
    return TensorIds{
        sum_of(by_threshold ? "y_true > 0.5" : "label != 0"),
        sum_of(by_threshold ? "probability > 0.5" : "max(y_pred, axis=-1) > y_pred[..., 0]")};
  }};
}

}  // namespace trainer
